"""Which threads reduce one matrix, and where their memory lies. See large/crew.cuh."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._architectures import PORTABLE_CLUSTER_BLOCKS
from .._plan.launches import Launch, Target
from .._plan.model import ceil_div, round_up
from .copies import clear
from .kernels import Kernel
from .matrices import scratch

TILE = 32
MOST_THREADS = 512  # on a multiprocessor, since each needs 128 registers

# The sizes of a block, and the bytes that a step may read before the next size is faster.
_BYTES_FOR_THREADS = {64: 48 << 10, 128: 112 << 10, 256: 320 << 10, MOST_THREADS: 1 << 62}
_MOST_BYTES_ALONE = 192 << 10
_BYTES_FOR_A_THREAD = 256  # of a step, below which more threads are no faster
_CLUSTER_THREADS, _MOST_BYTES_IN_CLUSTER = 4096, 4 << 20  # their barriers are quicker
_MOST_BLOCKS = 64
# A cluster lies within one group of multiprocessors. Groups have up to 18, and most at least 16.
_LARGEST_GROUP, _USUAL_GROUP = 18, 16
_RESERVED_SHARED_BYTES = 1024
_STATIC_SHARED_BYTES = 256


class Crew(NamedTuple):
    blocks: int
    threads: int
    is_cluster: bool = False  # if not, several blocks take a cooperative launch

    @property
    def resident_blocks(self) -> int:
        return MOST_THREADS // self.threads

    @property
    def label(self) -> str:
        blocks = f", {'cluster' if self.is_cluster else 'blocks'}={self.blocks}" * (self.blocks > 1)
        return f"threads={self.threads}{blocks}"

    def shared_bytes(self, target: Target) -> int:
        """The dynamic shared memory that leaves room for `resident_blocks`."""
        whole = target.architecture.shared_bytes + _RESERVED_SHARED_BYTES
        return whole // self.resident_blocks - _RESERVED_SHARED_BYTES - _STATIC_SHARED_BYTES

    def launches(
        self,
        kernel: Kernel,
        arguments: Sequence[Any],
        fixed: int,
        parts: Iterable[Iterable[int]],
        target: Target,
        is_private: bool = False,
    ) -> Iterator[Launch]:
        """Of a kernel that takes the crew's threads and whether it has tensor cores as its first
        and last constants, a matrix as its first argument, and its memory and crew as its last.

        A block's shared memory starts with `fixed` elements. Each of `parts` lists the sizes of
        some parts of its CrewMemory that stay together. If that `is_private`, each block has one.
        """
        a = arguments[0]
        size = a.dtype.itemsize
        sizes = (sum(round_up(elements, TILE) for elements in part) for part in parts)
        ends = list(itertools.accumulate(sizes))
        room = self.shared_bytes(target) // size - fixed if self.blocks == 1 or is_private else 0
        near = max((end for end in ends if end <= room), default=0)
        memory = scratch("crew", a.dtype, a.count * (self.blocks if is_private else 1), ends[-1])
        is_cooperative = self.blocks > 1 and not self.is_cluster
        arrivals = scratch("arrivals", np.dtype(np.int32), a.count, int(is_cooperative))
        constants = self.threads, *kernel.constants, target.architecture.fast_fp64
        launch = kernel._replace(constants=constants, resident_blocks=self.resident_blocks).launch(
            a.count * self.blocks,
            *(*arguments, memory, near, self.blocks, arrivals),
            shared_bytes=(fixed + near) * size,
        )
        if self.blocks > 1:
            text = launch.kernel._replace(cluster=self.blocks, is_cooperative=is_cooperative)
            launch = launch._replace(kernel=text)
        if is_cooperative:
            yield clear(arrivals)
        yield launch


def _at_once(crew: Crew, target: Target) -> int:
    """How many such crews a GPU holds."""
    if not crew.is_cluster or crew.blocks <= 2:
        return target.processors * crew.resident_blocks // crew.blocks
    in_group = _USUAL_GROUP * crew.resident_blocks // crew.blocks
    return target.processors // _LARGEST_GROUP * in_group


def _alone(count: int, step_bytes: int, target: Target) -> list[Crew]:
    least = next(threads for threads, most in _BYTES_FOR_THREADS.items() if step_bytes <= most)

    def rank(crew: Crew) -> tuple[bool, bool, int]:
        """Larger blocks are better only while all the matrices are under way at once."""
        at_once = count <= _at_once(crew, target)
        return crew.threads < least, not at_once, -crew.threads if at_once else crew.threads

    return sorted((Crew(1, threads) for threads in _BYTES_FOR_THREADS), key=rank)


def _together(count: int, step_bytes: int, target: Target) -> list[Crew]:
    """The largest crew of each kind that is worth having, and of which the GPU holds `count`."""
    code, useful = target.architecture.code, step_bytes // _BYTES_FOR_A_THREAD
    most_in_cluster = 16 if code in (900, 1000) else PORTABLE_CLUSTER_BLOCKS
    is_small = step_bytes <= _MOST_BYTES_IN_CLUSTER
    useful = min(useful, _CLUSTER_THREADS) if is_small else useful
    least = 2 * MOST_THREADS if is_small else MOST_THREADS + 1  # to repay slower barriers
    found = list[Crew]()
    for is_cluster in (True, False) if is_small and target.architecture.has_clusters else (False,):
        for threads in (MOST_THREADS // 2, MOST_THREADS)[:: 1 if is_small else -1]:
            most = min(ceil_div(useful, threads), most_in_cluster if is_cluster else _MOST_BLOCKS)
            sizes = (
                Crew(b, threads, is_cluster) for b in range(most, 1, -1) if b * threads >= least
            )
            found += itertools.islice((c for c in sizes if count <= _at_once(c, target)), 1)
    largest = max((crew.blocks * crew.threads for crew in found), default=0)
    return sorted(found, key=lambda crew: crew.blocks * crew.threads < 0.9 * largest)


def crews(
    count: int, step_bytes: int, fixed_bytes: Callable[[int], float], target: Target
) -> list[Crew]:
    """Those that can reduce `count` matrices, the likely fastest first.

    The first step reads `step_bytes`, and a block needs fixed_bytes(threads) of shared memory.
    """
    together = _together(count, step_bytes, target) if step_bytes > _MOST_BYTES_ALONE else []
    most = Crew(1, MOST_THREADS).shared_bytes(target)
    return [
        crew
        for crew in (*together, *_alone(count, step_bytes, target))
        if fixed_bytes(crew.threads) <= (crew.shared_bytes(target) if crew.blocks > 1 else most)
    ]

"""Which threads reduce one matrix, and where their memory lies. See large/crew.cuh."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._plan.launches import Launch, Target
from .._plan.model import round_up
from .copies import clear
from .kernels import Kernel
from .matrices import Matrices, scratch

TILE = 32
MOST_THREADS = 512  # on a multiprocessor, since each needs 128 registers

# The sizes of a block, and the bytes that a step may read before the next size is faster.
_BYTES_FOR_THREADS = {64: 48 << 10, 128: 112 << 10, 256: 320 << 10, MOST_THREADS: 1 << 62}
_BYTES_WORTH_A_CLUSTER = 256 << 10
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

    def launches(
        self,
        function: str,
        constants: Sequence[object],
        arguments: Sequence[Matrices],
        fixed: int,
        parts: Iterable[Iterable[int]],
        target: Target,
    ) -> Iterator[Launch]:
        """Of a reduction, whose first argument is the matrix.

        A block's shared memory starts with `fixed` elements. Each of `parts` lists the sizes of
        some parts of its CrewMemory that stay together.
        """
        a = arguments[0]
        size = a.dtype.itemsize
        sizes = (sum(round_up(elements, TILE) for elements in part) for part in parts)
        ends = list(itertools.accumulate(sizes))
        whole = target.architecture.shared_bytes + _RESERVED_SHARED_BYTES
        own = whole // self.resident_blocks - _RESERVED_SHARED_BYTES - _STATIC_SHARED_BYTES
        room = own // size - fixed if self.blocks == 1 else 0
        near = max((end for end in ends if end <= room), default=0)
        memory = scratch("crew", a.dtype, a.count, ends[-1])
        is_cooperative = self.blocks > 1 and not self.is_cluster
        arrivals = scratch("arrivals", np.dtype(np.int32), a.count, int(is_cooperative))
        constants = self.threads, *constants, target.architecture.fast_fp64
        launch = Kernel(function, function, self.threads, constants, self.resident_blocks).launch(
            a.count * self.blocks,
            *(*arguments, memory, near, self.blocks, arrivals),
            shared_bytes=(fixed + near) * size,
        )
        if self.blocks > 1:
            kernel = launch.kernel._replace(cluster=self.blocks, is_cooperative=is_cooperative)
            # CuPy refuses a cooperative grid that is too large only if it has two axes.
            launch = launch._replace(kernel=kernel, grid=(self.blocks, a.count, 1))
        if is_cooperative:
            yield clear(arrivals)
        yield launch


def fits(shared_bytes: int, target: Target) -> bool:
    return shared_bytes + _STATIC_SHARED_BYTES <= target.architecture.shared_bytes


def _clusters_at_once(crew: Crew, target: Target) -> int:
    if crew.blocks <= 2:
        return target.processors * crew.resident_blocks // crew.blocks
    in_group = _USUAL_GROUP * crew.resident_blocks // crew.blocks
    return target.processors // _LARGEST_GROUP * in_group


def crews(count: int, step_bytes: int, target: Target) -> list[Crew]:
    """Crews for `count` matrices whose first step reads `step_bytes`, the likely fastest first."""
    least = next(threads for threads, most in _BYTES_FOR_THREADS.items() if step_bytes <= most)
    alone = [Crew(1, threads) for threads in _BYTES_FOR_THREADS]

    def rank(crew: Crew) -> tuple[bool, bool, int]:
        """Larger blocks are better only while all the matrices are under way at once."""
        at_once = count <= _clusters_at_once(crew, target)
        return crew.threads < least, not at_once, -crew.threads if at_once else crew.threads

    architecture = target.architecture
    most = 16 if architecture.code in (900, 1000) else 8 if architecture.has_clusters else 1
    clusters = []
    for threads in (MOST_THREADS, MOST_THREADS // 2) if step_bytes > _BYTES_WORTH_A_CLUSTER else ():
        sizes = (Crew(blocks, threads, True) for blocks in range(most, MOST_THREADS // threads, -1))
        clusters += itertools.islice((c for c in sizes if count <= _clusters_at_once(c, target)), 1)
    return sorted(clusters, key=lambda crew: -crew.blocks * crew.threads) + sorted(alone, key=rank)

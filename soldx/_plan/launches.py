"""A plan as a sequence of launches over named buffers. It is plain data, and needs no GPU."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._architectures import Architecture
from .._arrays.forms import Form
from .._arrays.layout import ALIGNMENT
from .model import ceil_div, round_up

_MAX_GRID_WIDTH = 2**31 - 1
SCRATCH_ALIGNMENT = 256

Extent = tuple[int, int, int]


class Target(NamedTuple):
    """What launches are planned for. Without a GPU, the architecture is the one emulated."""

    backend: str
    architecture: Architecture
    processors: int


class KernelText(NamedTuple):
    source: str
    name: str
    cluster: int = 0  # blocks in each, or 0 for an ordinary launch
    is_independent: bool = False  # its threads never meet, so a CPU may run them in a plain loop
    # All its blocks are resident at once. A GPU forms no clusters of them, but emulation does.
    is_cooperative: bool = False


@dataclass(frozen=True)
class Scratch:
    """Memory that holds rubbish before the first launch that names it, and is reused after the
    last. Equal ones are the same memory."""

    name: str
    bytes: int


@dataclass(frozen=True, eq=False)
class Table:
    """Read-only data that is known when the launches are planned."""

    array: np.ndarray[Any, Any] = field(repr=False)
    on_devices: dict[int, Any] = field(default_factory=dict, repr=False)  # copies, made on use


# An int is a position among a call's values: its inputs, and then its results.
Buffer = int | Scratch | Table


class Address(NamedTuple):
    """A pointer; or with `words`, a struct of the pointer and then those 64-bit integers."""

    buffer: Buffer
    offset: int = 0  # bytes
    words: tuple[int, ...] = ()


class Number(NamedTuple):
    """One of a call's values, passed as this type."""

    position: int
    dtype: np.dtype[Any]


class Place(NamedTuple):
    """An array, as launches see it."""

    buffer: Buffer
    form: Form
    offset: int = 0  # bytes

    def part(self, shape: tuple[int, ...], strides: tuple[int, ...], moved: int) -> "Place":
        """A view that starts `moved` bytes on."""
        misalignment = (self.form.misalignment + moved) % ALIGNMENT
        form = self.form._replace(shape=shape, strides=strides, misalignment=misalignment)
        return Place(self.buffer, form, self.offset + moved)


class Launch(NamedTuple):
    kernel: KernelText
    grid: Extent
    threads: int
    shared_bytes: int
    # Each is an Address, a Number, an int (8 bytes) or a NumPy value as it lies.
    arguments: tuple[Any, ...]
    label: str = ""  # what it does, for people


def grid_for(groups: int, blocks: int = 1) -> Extent:
    """A grid with `blocks` blocks for each group of problems, as block_number counts them."""
    height = ceil_div(groups, _MAX_GRID_WIDTH // blocks)
    return ceil_div(groups, height) * blocks, height, 1


def _scratch_of(launch: Launch) -> list[Scratch]:
    buffers = (a.buffer for a in launch.arguments if isinstance(a, Address))
    return [buffer for buffer in buffers if isinstance(buffer, Scratch)]


def pack_scratch(launches: Sequence[Launch]) -> tuple[dict[Scratch, int], int]:
    """Each scratch buffer's offset in one allocation, and the size of that.

    The largest are placed first, since small ones would leave gaps that they cannot fill.
    """
    lives: dict[Scratch, tuple[int, int]] = {}
    for at, launch in enumerate(launches):
        for buffer in _scratch_of(launch):
            lives[buffer] = lives.get(buffer, (at,))[0], at
    offsets: dict[Scratch, int] = {}
    placed: list[tuple[int, int, int, int]] = []  # each one's bytes and launches, from and to
    for buffer in sorted(lives, key=lambda buffer: -buffer.bytes):
        start, (first, last) = 0, lives[buffer]
        for held, end, _, _ in sorted(x for x in placed if x[2] <= last and first <= x[3]):
            if start + buffer.bytes <= held:
                break
            start = max(start, round_up(end, SCRATCH_ALIGNMENT))
        offsets[buffer] = start
        placed.append((start, start + buffer.bytes, first, last))
    return offsets, max((offset + buffer.bytes for buffer, offset in offsets.items()), default=0)


@dataclass(frozen=True, repr=False)
class Launches(Sequence[Launch]):
    """What a call does, in order. It prints as a table, with a row for each kind of launch."""

    each: tuple[Launch, ...]

    def __len__(self) -> int:
        return len(self.each)

    def __getitem__(self, index: Any) -> Any:
        return self.each[index]

    @property
    def scratch_bytes(self) -> int:
        return pack_scratch(self.each)[1]

    def __repr__(self) -> str:
        kinds = collections.defaultdict(list)
        for launch in self.each:
            kinds[launch.kernel.name, launch.label].append(launch)
        lines = [f"{len(self)} launch(es), {self.scratch_bytes} bytes of scratch"]
        for (name, label), alike in kinds.items():
            blocks = max(x * y * z for x, y, z in (launch.grid for launch in alike))
            shared_bytes = max(launch.shared_bytes for launch in alike)
            lines.append(
                f"{len(alike):>4} x {name}: {'up to ' * (len(alike) > 1)}{blocks} block(s) of "
                f"{alike[0].threads} thread(s), {shared_bytes} bytes of shared memory"
            )
            lines += [f"       {label}"] * bool(label)
        return "\n".join(lines)

"""Which parts of a region are taken at which steps. A set of parts is the bits of an int."""

from collections import defaultdict
from collections.abc import Iterator

Span = tuple[int, int]  # a first and a last step


def parts(start: int, count: int) -> int:
    return ((1 << count) - 1) << start


def lowest_gap(taken: int, count: int) -> int:
    """The start of the first run of `count` free parts."""
    covered = 1
    while covered < count:  # bit i comes to say whether any of i to i + covered - 1 is taken
        shift = min(covered, count - covered)
        taken, covered = taken | taken >> shift, covered + shift
    return (~taken & (taken + 1)).bit_length() - 1 if count else 0


def _tiles(span: Span) -> Iterator[tuple[int, int]]:
    """The fewest that make up the span. Tile (level, i) has the steps with step >> level == i."""
    level, low, high = 0, span[0], span[1] + 1
    while low < high:
        if low % 2:
            yield level, low
        if high % 2:
            yield level, high - 1
        level, low, high = level + 1, (low + 1) // 2, high // 2


class Occupancy:
    """A segment tree over the steps, so that a span of any length takes logarithmic time."""

    def __init__(self, steps: int) -> None:
        self._levels = range(steps.bit_length() + 1)
        self._throughout: dict[tuple[int, int], int] = defaultdict(int)  # a tile
        self._from_within: dict[tuple[int, int], int] = defaultdict(int)  # starting in a tile

    def _around(self, step: int) -> Iterator[tuple[int, int]]:
        return ((level, step >> level) for level in self._levels)

    def during(self, span: Span) -> int:
        """What is taken at its first step, and what comes to be taken by its last."""
        taken = 0
        for tile in self._around(span[0]):
            taken |= self._throughout.get(tile, 0)
        for tile in _tiles(span):
            taken |= self._from_within.get(tile, 0)
        return taken

    def take(self, span: Span, taken: int) -> None:
        for tile in _tiles(span):
            self._throughout[tile] |= taken
        for tile in self._around(span[0]):
            self._from_within[tile] |= taken

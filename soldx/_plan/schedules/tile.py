"""The planner's twin of the register tile (core/tile.cuh)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..._architectures import WARP
from ..model import Effort, ceil_div

POWERS = (1, 2, 4, 8, 16, 32)
MAX_TILE_REGISTERS = 200  # leaves room for addresses and a pivot column
MAX_UNROLLED = 6000  # real multiply-adds in the text of a kernel; this bounds compile time
CACHED_TEXT = 4000  # instructions that warps at different places in a kernel can fetch at full rate


def with_fetching(effort: Effort, text: float, team: int) -> Effort:
    """Of a schedule whose text has this many instructions. A team's warps fetch them together."""
    return effort.times(max(1, text / CACHED_TEXT / ceil_div(team, WARP)))


@dataclass(frozen=True)
class Tile:
    """`rows` x `cols` elements on a p x q grid of threads."""

    rows: int
    cols: int
    p: int
    q: int
    lower: bool = False
    lead: int = 0  # of those rows and columns, how many are padding before the matrix

    def with_leading_padding(self) -> "Tile":
        lead = max(
            lead
            for lead in range(max(self.p, self.q))
            if lead % self.p <= -self.rows % self.p and lead % self.q <= -self.cols % self.q
        )
        return replace(self, rows=self.rows + lead, cols=self.cols + lead, lead=lead)

    @property
    def steps(self) -> range:
        """Of a reduction, numbered by the column that each one finishes."""
        return range(self.lead, self.cols)

    @property
    def team(self) -> int:
        return self.p * self.q

    @property
    def slot_rows(self) -> int:
        return ceil_div(self.rows, self.p)

    @property
    def slot_cols(self) -> int:
        return ceil_div(self.cols, self.q)

    @property
    def patch(self) -> tuple[int, int]:
        return self.p, min(self.q, WARP // self.p)

    def rows_from_diagonal(self, column: int) -> int:
        return self.slot_rows - column * self.q // self.p

    def slots(self, first_column: int = 0) -> int:
        """Elements that a thread holds, from that slot column on."""
        if not self.lower:
            return self.slot_rows * (self.slot_cols - first_column)
        return sum(map(self.rows_from_diagonal, range(first_column, self.slot_cols)))

    def line_bytes(self, itemsize: int) -> int:
        """Of one Line in shared memory."""
        ways, wide = min(self.p, self.q), 16 // itemsize
        length = max(self.slot_rows * self.p, self.slot_cols * self.q)
        return ways * (ceil_div(ceil_div(length, ways), wide) | 1) * 16


def tiles(rows: int, cols: int, words: int, lower: bool = False) -> Iterator[Tile]:
    """Those that fit in registers, on grids that are not far larger than the matrix."""
    for p in POWERS:
        for q in POWERS:
            tile = Tile(rows, cols, p, q, lower)
            roughly = rows * cols * words / (p * q * (2 if lower else 1))
            if p >= 2 * rows or q >= 2 * cols or roughly > MAX_TILE_REGISTERS:
                continue
            if tile.slots() * words <= MAX_TILE_REGISTERS:
                yield tile

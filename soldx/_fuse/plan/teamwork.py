"""How a team shares a reduction or a product (templates/fuse), and roughly what a step costs."""

import functools
import itertools
from collections.abc import Container
from dataclasses import dataclass
from typing import NamedTuple

from ..._architectures import WARP, Architecture
from ..._plan.estimate import instructions
from ..._plan.model import Effort, ceil_div
from ..._routines.record import Part
from ..ir import graph as g
from ..ir.graph import DType, Node
from .steps import Fill
from .usage import own_cost

_SECTOR_LANES = 8  # that read one sector of global memory between them
_MAX_SUM_REGISTERS = 64
_STEP_START = 16  # instructions for a team to find its elements, and to meet afterwards
_WORTH_FOLDING = 16  # instructions for an element
_IN_FLIGHT = 8  # loads that a thread waits for together
_NEAR_LATENCY, _FAR_LATENCY = 40, 500  # cycles, from shared and from global memory


class Tally(NamedTuple):
    """For one element of an expression."""

    operations: float
    near: float  # loads of held values
    far: float  # loads from global memory


def tally(
    value: Node, held: Container[Node], driver: Node | None = None, made: Node | None = None
) -> Tally:
    """It stops at `driver`, and at what is held, but for the value being `made`."""
    operations = near = far = 0
    seen = set(pending := [value])
    while pending:
        if (node := pending.pop()) is driver:
            continue
        if node in held and node is not made:
            near += bool(node.ndim)
        elif isinstance(node, g.Input):
            far += 1
        else:
            operations += own_cost(node)
            pending += (new := set(node.args) - seen)
            seen |= new
    return Tally(operations, near, far)


def _power_of_two_within(limit: float) -> int:
    return 1 << max(0, int(limit).bit_length() - 1)


def reduction_width(node: Node, team: int, is_contiguous: bool) -> int:
    """Lanes for each result. `is_contiguous` says that its terms lie side by side in memory."""
    length = node.args[0].shape[-1]
    wanted = max(team / node.size, _SECTOR_LANES if is_contiguous else 1)
    return _power_of_two_within(min(wanted, team, WARP, length if length > 4 else 1))


def spread_width(node: Node, is_contiguous: bool) -> int:
    """The same for several blocks: as many as leave a warp reading whole sectors."""
    widest = WARP if is_contiguous else WARP // _SECTOR_LANES
    return _power_of_two_within(min(widest, node.args[0].shape[-1] / 4))


@dataclass(frozen=True)
class Tiling:
    """Each thread, or else each warp, takes `rows` x `cols` elements of a product at a time."""

    rows: int
    cols: int
    by_warps: bool
    rounds: int
    # For each step along the inner axis, in one thread:
    multiplies: float
    reads: tuple[float, float]  # of each factor


@functools.cache
def tiling(
    shape: g.Shape, dtype: DType, part: Part, team: int, has_tensor_cores: bool, is_host: bool
) -> Tiling:
    m, n = shape
    most = _MAX_SUM_REGISTERS * 4 // dtype.itemsize
    if team == 1:  # on a GPU all at once, so that every index is a constant
        rows, cols = (min(m, 4), min(n, 8)) if is_host or m * n > 256 else (m, n)
        rounds = ceil_div(m, rows) * ceil_div(n, cols)
        return Tiling(rows, cols, False, rounds, rows * cols, (rows, cols))
    options = []
    for rows, cols in itertools.product(range(1, min(m, 8) + 1), range(1, min(n, 8) + 1)):
        if rows * cols <= most * 9 // 16:
            rounds = ceil_div(ceil_div(m, rows) * ceil_div(n, cols), team)
            options.append(Tiling(rows, cols, False, rounds, rows * cols, (rows, cols)))
    widened = _MAX_SUM_REGISTERS // (4 if dtype.kind == "c" else 2) * WARP
    for rows, cols in itertools.product((16, 32), (8, 16, 24, 32, 40)):
        if team >= WARP and has_tensor_cores and rows * cols <= widened:
            tiles = sum(
                part == "whole" or (top + rows > left if part == "lower" else left + cols > top)
                for top in range(0, m, rows)
                for left in range(0, n, cols)
            )
            rounds = ceil_div(tiles, team // WARP)
            # A tensor core keeps the pace of single precision, and takes few issue slots.
            multiplies = rows * cols / WARP / (2 if dtype.itemsize == 4 else 3)
            options.append(Tiling(rows, cols, True, rounds, multiplies, (rows / WARP, cols / WARP)))
    return min(options, key=lambda t: t.rounds * (t.multiplies + 4 * sum(t.reads)))


def tiling_of(step: Fill, team: int, architecture: Architecture, is_host: bool = False) -> Tiling:
    assert step.driver is not None
    shape, dtype = step.driver.shape, step.driver.dtype
    return tiling(shape, dtype, step.part, team, architecture.fast_fp64, is_host)


def is_folded(step: Fill, held: Container[Node], team: int) -> bool:
    """Whether a team counts through a triangle alone. That takes some index arithmetic, but lanes
    that skip elements of a square would only wait for their neighbours."""
    if team == 1 or step.part == "whole" or step.is_complement or step.copied or step.is_update:
        return False
    if isinstance(step.driver, g.Product) or len(set(step.target.shape)) > 1:
        return False
    terms = step.driver.args[0].shape[-1] if step.driver else 0
    return terms + tally(step.value, held, made=step.value).operations >= _WORTH_FOLDING


def effort_of(step: Fill, held: Container[Node], team: int, architecture: Architecture) -> Effort:
    """What one warp does, in instructions."""
    driver, made = step.driver, step.value if step.copied is None else None
    share = 1 if step.part == "whole" else 0.6
    # Pairs of an expression and how many times a thread evaluates it.
    passes = [(tally(step.value, held, driver, made), ceil_div(step.target.size, team) * share)]
    multiplies = shuffles = 0.0
    if isinstance(driver, g.Reduce):
        width = reduction_width(driver, team, False)
        rounds = ceil_div(driver.size * width, team)
        passes.append((tally(driver.args[0], held), rounds * driver.args[0].shape[-1] / width))
        shuffles = rounds * (width.bit_length() - 1)
    elif driver:
        tiles = tiling_of(step, team, architecture)
        steps = tiles.rounds * driver.args[0].shape[1]
        multiplies = steps * tiles.multiplies
        for factor, count, extent in zip(driver.args, tiles.reads, driver.shape, strict=True):
            each = tally(factor, held)
            passes.append((each, steps * (min(count, extent) if team == 1 else count)))
    operations, near, far = (sum(t[kind] * count for t, count in passes) for kind in range(3))
    stores = passes[0][1] * (step.target.kind == "array")
    far += passes[0][1] * (step.target.kind == "output")
    near = 0 if team == 1 else near + stores  # a lone thread holds its values in registers
    # Each team in a warp reads its own cache line, though a lone thread does so in wide pieces.
    lines = max(1, WARP / max(team, 2))
    addresses = 0 if team == 1 else 2 * (near + far) + _STEP_START * bool(step.target.shape)
    latency = (_FAR_LATENCY * far + _NEAR_LATENCY * near) / _IN_FLIGHT + _NEAR_LATENCY * shuffles
    effort = Effort(multiplies + operations / 2, near + shuffles + far * lines, latency)
    effort = instructions(effort, step.value.dtype, architecture)
    return Effort(effort.arithmetic + addresses, effort.exchanges, effort.latency)

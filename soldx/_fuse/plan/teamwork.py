"""How a team shares a reduction or a product (templates/fuse), and roughly what a step costs."""

import functools
import itertools
import math
from collections.abc import Container
from dataclasses import dataclass
from typing import NamedTuple

from ..._architectures import WARP, Architecture
from ..._plan.estimate import CACHE_LINE, instructions
from ..._plan.model import Effort, ceil_div, round_up
from ..._plan.staging import ALIGNMENT
from ..._routines.record import Part
from ..ir import graph as g
from ..ir.graph import DType, Node
from .steps import Fill
from .usage import own_cost

_SECTOR_LANES = 8  # that read one sector of global memory between them
_MAX_SUM_REGISTERS = 64
_WORTH_FOLDING = 16  # instructions for an element
# These were fitted to the times, on an H100, of some 600 plans of 87 functions.
_STEP_START = 4  # instructions for a team to begin a step, and to meet afterwards
_ADDRESSING = 2.8  # instructions for each word that a team loads or stores
_WIDENING = 7.5  # instructions to make a word double for a tensor core
_FACTOR_SHARE = 0.5  # of a factor's words on chip need a load, since neighbours go together
_NEAR_LATENCY, _FAR_LATENCY, _SHUFFLE_LATENCY = 6, 17, 42  # cycles, of each among many in flight
_FRAGMENT_LINES = 2  # cache lines for each load of a tensor core's factor
_CONFLICTS = {8: 2}  # by team: neighbours lie 16 bytes apart in the banks, and these take 32
_LONE_LINES = 4  # cache lines for each load by lone threads, most of whose loads are merged
_MOST_LONE_BYTES = 512  # of an input that a lone thread reads once, and keeps in registers


class Tally(NamedTuple):
    """For one element of an expression."""

    operations: float
    near: float  # loads of held values
    far: float  # loads from global memory
    common: float  # those of `far` that are the same for all problems


def tally(
    value: Node,
    held: Container[Node],
    team: int,
    driver: Node | None = None,
    made: Node | None = None,
) -> Tally:
    """It stops at `driver`, and at what is held, but for the value being `made`."""
    operations = near = far = common = 0
    seen = set(pending := [value])
    while pending:
        if (node := pending.pop()) is driver:
            continue
        if node in held and node is not made:
            near += bool(node.ndim) and team > 1  # a lone thread holds its values in registers
        elif isinstance(node, g.Input):
            is_loaded = team > 1 or node.size * node.dtype.itemsize > _MOST_LONE_BYTES
            far, common = far + is_loaded, common + (is_loaded and node.is_shared)
        else:
            operations += own_cost(node)
            pending += (new := set(node.args) - seen)
            seen |= new
    return Tally(operations, near, far, common)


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
    return terms + tally(step.value, held, team, made=step.value).operations >= _WORTH_FOLDING


def chunk_of(step: Fill, team: int) -> int:
    """Elements that one instruction moves, if a team only copies to or from global memory."""
    is_out = step.copied and step.target.kind == "output"
    is_in = isinstance(step.value, g.Input) and not step.copied
    if team == 1 or step.is_update or not step.target.shape or not (is_in or is_out):
        return 1
    return math.gcd(step.target.shape[-1], ceil_div(ALIGNMENT, step.target.dtype.itemsize))


def line_share(step: Fill) -> float:
    """Of a cache line, that its target takes. Neighbouring problems' small results share one."""
    return min(1, step.target.size * step.target.dtype.itemsize / CACHE_LINE)


def effort_of(step: Fill, held: Container[Node], team: int, architecture: Architecture) -> Effort:
    """What one warp does, in instructions. Its `rereads` are all the bytes that the team loads from
    the problem's own inputs."""
    driver, made = step.driver, step.value if step.copied is None else None
    dtype, share = (driver or step.value).dtype, 1 if step.part == "whole" else 0.6
    is_halved = is_folded(step, held, team)
    count = math.comb(step.target.shape[0] + 1, 2) if is_halved else step.target.size
    turns = ceil_div(count, team) * (1 if is_halved else share)
    chunks = turns / chunk_of(step, team)
    # Pairs of an expression and how many times a thread evaluates it.
    passes = [(tally(step.value, held, team, driver, made), chunks)]
    multiplies = shuffles = widened = 0.0
    lines = max(1, WARP / team)  # of the cache, since each team in a warp touches its own
    if isinstance(driver, g.Reduce):
        width = reduction_width(driver, team, False)
        rounds = ceil_div(count * width, team)
        multiplies = rounds * driver.args[0].shape[-1] / width
        passes.append((tally(driver.args[0], held, team), multiplies))
        shuffles = rounds * (width.bit_length() - 1)
    elif driver:
        tiles = tiling_of(step, team, architecture)
        steps = tiles.rounds * round_up(driver.args[0].shape[1], 4 if tiles.by_warps else 1)
        multiplies = steps * tiles.multiplies
        lines = _FRAGMENT_LINES if tiles.by_warps else lines
        for factor, reads in zip(driver.args, tiles.reads, strict=True):
            each = tally(factor, held, team)
            passes.append((each._replace(near=each.near * _FACTOR_SHARE), steps * reads))
            widened += (
                (tiles.by_warps and dtype.char in "fF") * steps * reads * (each.near + each.far)
            )
    operations, near, far, common = (sum(t[k] * n for t, n in passes) for k in range(4))
    near += turns * (step.target.kind == "array" and team > 1)
    exchanges = near * _CONFLICTS.get(team, 1) + shuffles
    exchanges += common + (far - common) * (_LONE_LINES if team == 1 else lines)
    exchanges += chunks * max(1, lines * line_share(step)) * (step.target.kind == "output")
    effort = instructions(Effort(multiplies + operations, exchanges, 0), dtype, architecture)
    words, starts = max(1, dtype.itemsize // 4), _STEP_START * bool(step.target.shape)
    overhead = starts + words * (_ADDRESSING * (near + far) + _WIDENING * widened)
    own_bytes = (far - common) * team * dtype.itemsize
    latency = words * (_FAR_LATENCY * far + _NEAR_LATENCY * near + _SHUFFLE_LATENCY * shuffles)
    return Effort(effort.arithmetic + overhead * (team > 1), effort.exchanges, latency, own_bytes)

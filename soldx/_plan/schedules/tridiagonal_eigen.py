"""Schedules for the tridiagonal eigenproblem (templates/eigen), and what its methods cost."""

from collections.abc import Iterator
from dataclasses import replace

from ..._architectures import WARP
from ..model import Effort, PlanRequest, Schedule, ceil_div, round_up, total
from .general import reduction_bytes, swizzled
from .tile import POWERS

MAX_HELD_REGISTERS = 192
MAX_ROWS_ORDER = 160  # a sweep's text grows with it
# The orders at which one thread, with vectors, has a text for each length of sweep or one for all.
MAX_MANY_TEXTS_ORDER, MIN_ONE_TEXT_ORDER = 11, 7
MAX_BISECTED = 8  # eigenvalues for each thread
ROTATIONS = 1.15  # times n squared, in a whole QR iteration
SWEEPS = 2.3  # times n


def real_words(request: PlanRequest) -> int:
    return request.spec.real_dtype.itemsize // 4


def real_effort(
    request: PlanRequest, arithmetic: float, exchanges: float, latency: float
) -> Effort:
    """Effort on real numbers, which the estimate would otherwise count as complex."""
    parts = 1 + request.spec.is_complex
    return Effort(arithmetic / parts**2, exchanges / parts, latency)


def iteration(request: PlanRequest, team: int, rows: int, exchanges: float) -> Effort:
    """QR sweeps that turn `rows` rows in each thread, with `exchanges` for each rotation."""
    n, parts = request.spec.m, 1 + request.spec.is_complex
    waiting = 1.2 if team < WARP else 1  # for the slowest problem of a warp
    rotations, sweeps = waiting * ROTATIONS * n * n, waiting * SWEEPS * n
    chain = 40 * real_words(request)
    return real_effort(
        request,
        rotations * (17 + 2 * exchanges + 4 * rows * parts) + 35 * sweeps + 3 * n * n / team,
        rotations * exchanges + rows * n * parts,
        (rotations + 4 * sweeps) * chain,
    )


def bisection(request: PlanRequest, team: int) -> Effort:
    n, words = request.spec.m, real_words(request)
    steps, count = n * (27 if words == 1 else 56), ceil_div(n, team)
    return real_effort(
        request, steps * count * (5.5 if words == 1 else 4), steps, 10 * steps * words
    )


def teams(request: PlanRequest) -> list[int]:
    """Those of several threads, in which none but the last warp's are without a row."""
    n = request.spec.m
    lanes = [team for team in POWERS[1:] if team < 2 * n and n > 2]
    return lanes + list(range(2 * WARP, min(round_up(n, WARP), 8 * WARP) + 1, WARP))


def band_bytes(request: PlanRequest) -> int:
    """Of a Band (eigen/band.cuh)."""
    return round_up(5 * request.spec.m + 4, 2) * request.spec.real_dtype.itemsize


def by_one_thread(request: PlanRequest, held: int, effort: Effort) -> Iterator[Schedule]:
    n, has_vectors = request.spec.m, request.spec.has_vectors
    schedule = Schedule(
        name="thread",
        parameters=(),
        tag="{detail}EigenThread<false>",
        header="eigen/thread.cuh",
        team=1,
        registers=20 + 8 * real_words(request) + held,
        effort=effort,
    )
    if n >= MIN_ONE_TEXT_ORDER and has_vectors:  # first, as the faster where estimates are equal
        yield replace(schedule, name="thread_one_text", tag="{detail}EigenThread<true>")
    if n <= MAX_MANY_TEXTS_ORDER or not has_vectors:
        yield schedule


def _with_vectors(request: PlanRequest) -> Iterator[Schedule]:
    n, words = request.spec.m, request.words
    held = n * n * words + 2 * n * real_words(request)
    if held <= MAX_HELD_REGISTERS:
        yield from by_one_thread(request, held, iteration(request, 1, n, 0))
    for team in teams(request):
        rows = ceil_div(n, team)
        if rows * n * words <= MAX_HELD_REGISTERS and n <= MAX_ROWS_ORDER:
            yield Schedule(
                name="band",
                parameters=(("team", team),),
                tag="{detail}EigenBand",
                header="eigen/band.cuh",
                team=team,
                registers=28 + 12 * real_words(request) + rows * n * words,
                effort=iteration(request, team, rows, 1.5),
                static_shared=band_bytes(request) + reduction_bytes(request, team),
            )


def _values_only(request: PlanRequest) -> Iterator[Schedule]:
    n, words = request.spec.m, real_words(request)
    if 2 * n * words <= MAX_HELD_REGISTERS:
        yield from by_one_thread(request, 2 * n * words, iteration(request, 1, 0, 0))
    if n > 8:
        yield Schedule(
            name="in_place",
            parameters=(),
            tag=swizzled(request, "{detail}EigenInPlace"),
            header="eigen/in_place.cuh",
            team=1,
            registers=28 + 12 * words,
            # Unless they are staged, each of a lane's accesses moves a whole sector.
            effort=total(iteration(request, 1, 0, 4), Effort(0, 0, 0, rereads=32 * n * n)),
        )
    for team in teams(request):
        if n > 8 and (count := ceil_div(n, team)) <= MAX_BISECTED:
            yield Schedule(
                name="bisection",
                parameters=(("team", team),),
                tag="{detail}EigenBisection",
                header="eigen/bisection.cuh",
                team=team,
                registers=32 + count * (2 + 5 * words),
                effort=bisection(request, team),
                static_shared=reduction_bytes(request, team),
            )


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    return _with_vectors(request) if request.spec.has_vectors else _values_only(request)

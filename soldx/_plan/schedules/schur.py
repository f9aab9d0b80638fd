"""Schedules for hseqr, gees and geev (templates/schur). The estimate is that of the last."""

from collections.abc import Iterator
from dataclasses import replace

from ..._architectures import SCHEDULERS, WARP
from ..model import Effort, PlanRequest, Schedule, ceil_div, total
from ..staging import BANK_BYTES
from . import hessenberg
from .register_caps import FOUR_WARPS
from .tridiagonal_eigen import real_effort, real_words

# In a whole iteration on a random matrix: times n, and times n squared.
_SWEEPS, _STEPS = 1.9, 1.1
_MAX_KEPT_BYTES = 40  # of a basis's column, for each member: see SweptBasis


def _waiting(team: int) -> float:
    """For the slowest problem of a warp."""
    return 1 + 0.15 * (max(1, WARP // team).bit_length() - 1)


def _reflectors(request: PlanRequest, team: int) -> Effort:
    """What every member repeats: the shifts of each sweep, and the reflector of each step."""
    n, words, parts = request.spec.m, real_words(request), 1 + request.spec.is_complex
    sweeps, steps = _waiting(team) * _SWEEPS * n, _waiting(team) * _STEPS * n * n
    search = sweeps * (30 * ceil_div(n, team) + 70)
    return real_effort(
        request, parts * (steps * 36 + search), 0, steps * (50 + 60 * words) + 4 * search
    )


def _iteration(request: PlanRequest, team: int, bases: int, is_whole: bool) -> Effort:
    n = request.spec.m
    steps = _waiting(team) * _STEPS * n * n
    lines = (n if is_whole else 2 * n / 3) + 4
    rounds, of_bases = max(2, lines / team + (team > 1)), bases * ceil_div(n, team)
    itemsize = request.spec.dtype.itemsize
    is_kept = team > 1 and ceil_div(n, team) * itemsize <= _MAX_KEPT_BYTES
    in_memory = rounds + (0 if is_kept else of_bases)
    # The teams of a warp are at different steps, and meet in the banks by chance.
    conflicts = 1 if team >= WARP or team * itemsize >= BANK_BYTES else 1.6
    return Effort(
        steps * (rounds + of_bases) * 8,
        steps * (6 * in_memory + 2 * of_bases * is_kept + 4) * conflicts,
        steps * (60 + 40 * in_memory + 2 * hessenberg.barrier_cycles(team)),
        rereads=3 * _STEPS * n * n * (lines + bases * n),
    )


def _around(n: int, team: int, bases: int) -> Effort:
    """Balancing, scaling and the eigenvectors, which are in memory under every schedule."""
    terms = ceil_div(n, team) * n * (8 + bases * (n + 6))
    return Effort(3 * terms, 2 * terms, 15 * terms + 400 * n, rereads=n * n * (8 + bases * n))


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    spec, n = request.spec, request.spec.m
    bases = sum(argument.is_matrix for argument in spec.arguments) - 1
    is_whole = bases > 0 or spec.arguments[0].is_delivered
    if bases < 2:
        products = 5 * _waiting(1) * _STEPS * n * n * ((1 + bases) * n + 4)
        parts = hessenberg.held_reduction(n, bases), _reflectors(request, 1), _around(n, 1, bases)
        yield from hessenberg.held(request, 1 + bases, total(Effort(products, 0, 0), *parts))
    for team in hessenberg.teams(n):
        effort = total(
            hessenberg.reduction(n, team, bases),
            _reflectors(request, team),
            _iteration(request, team, bases, is_whole),
            _around(n, team, bases),
        )
        schedule = hessenberg.in_memory(request, "schur/schur.cuh", team, effort)
        # Where shared memory leaves few warps, the compiler need not be sparing with registers.
        problems = request.architecture.shared_bytes // ((1 + bases) * n * n * spec.dtype.itemsize)
        is_sparse = problems * team <= 4 * SCHEDULERS * WARP
        yield replace(schedule, register_cap=FOUR_WARPS) if is_sparse else schedule

"""Every routine against its reference: over its options, and by every kind of plan."""

import functools
import itertools

import pytest

from soldx import Kernel, LeadingDimension, Thread
from soldx._architectures import ARCHITECTURES
from soldx._backends import nvrtc
from soldx._codegen.batched import Access, Layout, batched_source, kernel_name
from soldx._codegen.headers import _closure
from soldx._plan.candidates import candidates
from soldx._plan.model import PlanRequest
from soldx._routines import ROUTINES
from soldx._system.templates import TEMPLATES

from ..references import REFERENCES
from ..support import grid
from ..support.embedding import execute, kernel_text
from ..support.running import FULL, by_columns, kind_of, one_of_each_kind, request_of, run
from ..support.selection import selection


def check(solver, call, batch=3):
    spec = solver._spec
    reference = REFERENCES[spec.routine.name]
    inputs = reference.make(spec, grid.rng_for(solver), batch)
    reference.verify(spec, inputs, call(*inputs, **selection(spec)))


def arranged(solver, inputs):
    read = [argument for argument in solver._spec.arguments if argument.is_read]
    slots = map(solver._spec.slot_of, read)
    return [by_columns(a) if s and not s.by_rows else a for a, s in zip(inputs, slots, strict=True)]


def thinned(name, cases):
    """Each routine starts at another case."""
    step = 1 if FULL else REFERENCES[name].thinning
    return itertools.islice(cases, list(REFERENCES).index(name) % step, None, step)


def test_every_routine_has_a_reference():
    assert set(REFERENCES) == set(ROUTINES)


@pytest.mark.parametrize(
    ("solver", "way"),
    [
        pytest.param(solver, way, id=f"{way.name} {solver}")
        for name in grid.distinct_routines()
        for solver, way in thinned(name, grid.option_cases(name))
    ],
)
def test_options(solver, way):
    if not way.embedded:
        return check(solver, lambda *inputs, **v: run(solver, *arranged(solver, inputs), **v))
    if way.stated_padding:
        padded = (slot.default_ld + way.stated_padding for slot in solver._spec.slots)
        solver += LeadingDimension(*padded)
    if not solver.is_supported():
        pytest.skip("too large for shared memory")
    extra_ld = way.run_time_padding
    large = solver.is_block_execution and solver.shared_memory_size > 160_000
    how = {"extra_ld": extra_ld, "inc": 1 + extra_ld, "in_global": large}
    check(solver, functools.partial(execute, solver, **how), batch=6)


@pytest.mark.parametrize("name", sorted(set(ROUTINES) - set(grid.distinct_routines())))
def test_alias(name):
    solver = grid.describe_any(name)
    check(solver, functools.partial(run, solver))


def plan_cases(name, has_vectors):
    """Types, options and orders rotate, so that the kinds of plan meet many of them."""
    turn = itertools.count()
    dtypes, options = grid.dtypes_of(name), list(itertools.product(*grid.option_axes(name)))
    seen = set()
    sizes = REFERENCES[name].schedule_sizes
    for size in reversed(sizes):
        legal = [chosen for chosen in options if grid.is_legal(name, size, *chosen)]
        specs = (grid.describe(name, size, dtypes[0], *chosen)._spec for chosen in legal)
        legal = list(itertools.compress(legal, [s.has_vectors == has_vectors for s in specs]))
        if not legal:
            continue
        plain = grid.describe(name, size, dtypes[0], *legal[0])
        for kind in map(kind_of, one_of_each_kind(plain)):
            if kind in seen and kind[0] in ("general", "blocked") and not FULL:
                continue
            # The general form is the same code at any size, and slow at the large ones.
            if kind[0] == "general" and size not in sizes[: 1 if kind[1] == "thread" else 2]:
                continue
            seen.add(kind)
            step = next(turn)
            for dtype in dtypes if FULL else [dtypes[step % len(dtypes)], dtypes[0]]:
                solver = grid.describe(name, size, dtype, *legal[step * 5 % len(legal)])
                # A result lies as the input matrices do, and by rows if there is none.
                has_model = any(a.is_read and a.is_matrix for a in solver._spec.arguments)
                by_rows = step % 3 == 0 or not has_model
                plans = [p for p in candidates(request_of(solver, by_rows)) if kind_of(p) == kind]
                for plan in plans[:: 7 if FULL else len(plans) or 1]:
                    yield pytest.param(solver, plan, by_rows, id=f"{plan.label} {solver}")
                if plans and not FULL:
                    break


def kept_plan_cases():
    """Thinning spares the first case of each schedule's header under each routine's."""
    met = set()
    for name, has_vectors in itertools.product(grid.distinct_routines(), (False, True)):
        cases = list(plan_cases(name, has_vectors))
        kept = set(thinned(name, range(len(cases))))
        for at, case in enumerate(cases):
            headers = ROUTINES[name].header, case.values[1].schedule.header
            if at in kept or headers not in met:
                met.add(headers)
                yield case


PLAN_CASES = list(kept_plan_cases())


@pytest.mark.parametrize(("solver", "plan", "by_rows"), PLAN_CASES)
def test_plans(solver, plan, by_rows):
    """In place, with one full block and one that is partly filled."""

    def call(*inputs, **values):
        laid = [a if by_rows or a.ndim < 3 else by_columns(a) for a in inputs]
        return run(solver, *laid, plan=plan, overwrite=True, **values)

    check(solver, call, batch=plan.problems + 1)


def test_every_header_is_reached_by_some_plan_case():
    reached = set()
    for solver, plan, _ in (case.values for case in PLAN_CASES):
        reached.update(_closure((solver._spec.routine.header, plan.schedule.header)))
    families = {p.relative_to(TEMPLATES).as_posix() for p in TEMPLATES.glob("*/*.cuh")}
    of_no_routine = "core/", "public/", "fuse/", "sizes/", "large/"  # the last two have own tests
    assert {name for name in families if not name.startswith(of_no_routine)} <= reached


def less_optimisation():
    """Every stage of the compiler still runs, ptxas included, and still warns and refuses."""
    release = tuple(map(int, nvrtc.version().split(".")))
    return ["--Ofast-compile=mid"] if release >= (12, 9) else []


def compile_cases():
    """The smallest case of each schedule of each method. Outside the full grid, each is built for
    the H100, and for the next of the other architectures."""
    found = {}
    for solver, plan, _ in (case.values for case in PLAN_CASES):
        key = plan.schedule.header, plan.schedule.name, solver._spec.has_vectors
        if plan.schedule.name == "general":
            key = solver._spec.routine.header, "general", solver._spec.has_vectors
        if key not in found or solver.m_size < found[key][0].m_size:
            found[key] = solver, plan.schedule.name
    others = (750, 800, 1000, 1200)
    return [
        pytest.param(solver, schedule, sm, id=f"{schedule} {solver.function}-{sm}")
        for (solver, schedule), other in zip(found.values(), itertools.cycle(others))
        for sm in (900, *(others if FULL else [other]))
    ]


@pytest.mark.host
@pytest.mark.parametrize(("solver", "schedule", "sm"), compile_cases())
def test_every_schedule_compiles(solver, schedule, sm):
    spec, architecture = solver._spec, ARCHITECTURES[sm]
    request = PlanRequest(spec, architecture, (False,) * len(spec.arguments))
    plans = [plan for plan in candidates(request) if plan.schedule.name == schedule]
    if not plans:
        assert schedule == "cluster" and not architecture.has_clusters
        return
    source = batched_source(spec, plans[0], (Access(Layout()),) * len(spec.arguments))
    flags = [] if FULL or sm == 900 else less_optimisation()
    binary = nvrtc.compile_kernel(source, kernel_name(spec), architecture.target, flags)
    used = nvrtc.resources(binary)
    assert "warning" not in binary.log
    assert used.registers > 0
    assert used.static_shared_memory <= plans[0].static_shared_bytes


@pytest.mark.host
@pytest.mark.parametrize("name", grid.distinct_routines())
def test_thread_execution_has_no_shared_memory(name):
    solver = grid.describe_any(name) + Thread()
    kernel = Kernel(kernel_text(solver), "embedded", {"S": solver})
    flags = [*kernel._flags, *([] if FULL else less_optimisation())]
    binary = nvrtc.compile_kernel(kernel._source, "embedded", "sm_75", flags)
    assert nvrtc.resources(binary).static_shared_memory == 0

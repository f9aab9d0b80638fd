"""RuntimeSize: every size up to the bound, judged by the reference of a problem of that size."""

import itertools
import pickle
from dataclasses import replace

import numpy as np
import pytest

import soldx
from soldx import (
    Block,
    BlockDim,
    Cluster,
    FillMode,
    Function,
    Job,
    RuntimeSize,
    Side,
    Size,
    Thread,
    TransposeMode,
)
from soldx._descriptor.sized import sized_call
from soldx._routines import ROUTINES
from soldx._system.templates import TEMPLATES

from ..references import REFERENCES
from ..support import embedding
from ..support.grid import dtypes_of, option_axes
from ..support.running import BACKEND, FULL, ON_GPU, fetched, of_dtype, placed

QUICK = {
    "posv": (FillMode("upper"),),
    "gesv_partial_pivot": (TransposeMode("transposed"),),
    "trsm": (Side("right"),),
    "gels": (),
    "heev": (Job("overwrite_vectors"), FillMode("upper")),
    "gesvd": (Job("all_vectors"),),
}
SUPPORTED = [name for name, routine in ROUTINES.items() if routine.any_size]
WAYS = ["cpu", "batched", "thread", "block"]


def cases():
    if not FULL:
        ways = itertools.cycle(["thread", "block", "cpu", "batched", "block", "batched"])
        yield from ((name, QUICK[name], next(ways), np.float64) for name in QUICK)
        yield from ((name, (), "batched", np.float32) for name in SUPPORTED * ON_GPU)
        return
    for name in SUPPORTED:
        turns = zip(itertools.cycle(WAYS), itertools.cycle(np.roll(dtypes_of(name) * 2, 1)[:5]))
        options = [*itertools.product(*option_axes(name))]
        options = [x for x in options if Job("overwrite_vectors") not in x or name != "gesvd"]
        for at in range(max(len(WAYS), len(options))):
            yield name, options[at % len(options)], *next(turns)


def leading(x, shape):
    return x[(*map(slice, shape), ...)]


def by_execute(solver, inputs, shapes, monkeypatch):
    """Each group's sizes come from a table in the kernel."""
    given = "".join(f"sizes[group][{at}], " for at in range(2 - solver._spec.routine.is_square))
    table = ", ".join(f"{{{m}, {n}}}" for m, n in shapes)
    text = embedding.kernel_text(solver).replace("S::execute(", f"S::execute({given}")
    text = f"__device__ const int sizes[][2] = {{{table}}};\n{text}"
    monkeypatch.setattr(embedding, "kernel_text", lambda *_, **__: text)
    return embedding.execute(solver, *inputs)


@pytest.mark.parametrize(("name", "options", "way", "dtype"), list(cases()), ids=str)
def test_every_size(rng, monkeypatch, name, options, way, dtype):
    routine, reference = ROUTINES[name], REFERENCES[name]
    rows, cols = (35, 35) if routine.is_square and FULL else (6, 6) if routine.is_square else (5, 4)
    solver = Size(rows, cols, 1 + routine.uses_k) + Function(name) + of_dtype(dtype) + RuntimeSize()
    solver = sum(options, solver)
    shapes = itertools.product(range(rows + 1), range(cols + 1))
    shapes = [(m, n) for m, n in shapes if m == n or not routine.is_square]
    bad = [(-1, -1), (rows + 1, cols + 1)]
    specs = [replace(solver._spec, m=m, n=n, has_runtime_size=False) for m, n in shapes]
    problems = [reference.make(spec, rng, 1) if spec.m * spec.n else None for spec in specs]

    inputs = []
    for at, argument in enumerate(a for a in solver._spec.arguments if a.is_read):
        trap = -77 if argument.dtype.kind == "i" else np.nan
        inputs.append(np.full((len(shapes + bad), *argument.shape), trap, argument.dtype))
        for slot, problem in zip(inputs[-1], problems, strict=False):
            if problem:
                leading(slot, problem[at].shape[1:])[...] = problem[at][0]

    if is_embedded := way in ("thread", "block"):
        solver += Thread() if way == "thread" else Block(BlockDim(64))
        found = by_execute(solver, inputs, shapes + bad, monkeypatch)
    else:
        m, n = map(placed, np.array(shapes + bad).T)
        backend = "cpu" if way == "cpu" and not ON_GPU else BACKEND
        sizes = n if routine.is_square else (m, n)
        found = solver(*map(placed, inputs), sizes=sizes, backend=backend)
        found = found._make(map(fetched, found))

    for at, (spec, problem) in enumerate(zip(specs, problems, strict=True)):
        own = dict.fromkeys(spec.result_fields)
        for argument in (a for a in spec.arguments if a.is_written):
            whole = getattr(found, argument.name)[at, ...].copy()
            own[argument.name] = leading(whole, argument.shape)[None].copy()
            is_padding = np.ones(whole.shape, bool)
            leading(is_padding, argument.shape)[...] = False
            untouched = -77 if whole.dtype.kind == "i" else np.nan
            np.testing.assert_array_equal(whole[is_padding], untouched if is_embedded else 0)
        if problem:
            reference.verify(spec, problem, soldx.Result(own))
        else:
            assert not np.any(own.get("info", 0))
            for vectors in own.get("u"), own.get("vt"):
                assert vectors is None or np.array_equal(vectors[0], np.eye(*vectors.shape[1:]))
    for field, result in zip(found._fields, found, strict=True):
        if field == "info":
            assert result[-2:].tolist() == [-1, -1]
        elif result is not None and result.dtype.kind != "i":
            assert np.isnan(result[-2:]).all()


def test_in_place_and_without_sizes():
    chol = Size(3) + Function("potrf") + RuntimeSize()
    a = placed(np.float32([4 * np.eye(3)] * 2))
    assert fetched(chol(a, backend=BACKEND).a).tolist() == [(2 * np.eye(3)).tolist()] * 2
    assert chol(a, sizes=placed(np.array([2, 0])), overwrite=True, backend=BACKEND).a is a
    assert fetched(a).tolist() == [np.diag([2, 2, 0]).tolist(), np.zeros((3, 3)).tolist()]


@pytest.mark.host
def test_misuse_is_refused():
    plain, a = Size(3) + Function("potrf"), np.float32([np.eye(3)])
    chol = pickle.loads(pickle.dumps(plain + RuntimeSize()))
    assert repr(chol) == "Size(3) + RuntimeSize() + Function('potrf')"
    assert pickle.loads(pickle.dumps(sized_call(chol._spec))) is sized_call(chol._spec)
    for error, message, call in [
        (TypeError, "only with RuntimeSize", lambda: plain(a, sizes=[1])),
        (TypeError, "must be integers", lambda: chol(a, sizes=[1.0])),
        (TypeError, "only soldx.linalg takes", lambda: soldx.fuse(lambda x: chol(x, sizes=1))(a)),
        (soldx.DescriptorError, "Use Block", lambda: chol + Cluster()),
        (soldx.DescriptorError, "applies only to potrf", lambda: RuntimeSize() + Function("hegv")),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.host
def test_every_header_of_sizes_is_run():
    """The two for bins are in every call of tests/linalg/test_varying_sizes.py."""
    reached = {ROUTINES[name].any_size for name in QUICK} | {"sizes/bins.cuh", "sizes/padded.cuh"}
    assert {f"sizes/{path.name}" for path in TEMPLATES.glob("sizes/*")} == reached

"""A fused function in a user's kernel."""

import pickle
import re

import numpy as np
import pytest
from as_solver import kernel_for, launch

import soldx
from soldx import (
    SM,
    BatchesPerBlock,
    Block,
    BlockDim,
    Cluster,
    DescriptorError,
    Function,
    Kernel,
    Precision,
    Size,
    Thread,
    fuse,
    linalg,
)
from soldx._fuse.plan import embedding, planning

from ..codegen.test_other_builds import NVCC, needs_nvcc, nvcc
from ..support.running import BACKEND, FULL, fetched, placed
from .support import assert_same, plainly, run


def embedded(solver, arguments, like, shared=(), offset=0):
    """Its results. Each array starts `offset` elements past an aligned address, between guards."""

    def guarded(x):
        room = placed(np.concatenate([np.full(offset, 77), x.ravel(), [77]]).astype(x.dtype))
        return room, room[offset:-1].reshape(x.shape)

    given = [*arguments, *(np.full_like(x, 55) for x in like)]
    rooms, values = zip(
        *(guarded(x) if isinstance(x, np.ndarray) else (None, x) for x in given), strict=True
    )
    work = placed(np.full(1 + solver.workspace_size * len(like[0]), 255, np.uint8))
    kernel = kernel_for(solver, values, shared, is_aligned=not offset)
    launch(kernel, solver, values, work, backend=BACKEND)
    for room in (fetched(room) for room in rooms if room is not None):
        assert (np.r_[room[:offset], room[-1]] == np.array(77).astype(room.dtype)).all()
    assert fetched(work)[-1] == 255
    for before, after in zip(arguments, values, strict=False):
        assert before is after or np.array_equal(before, fetched(after))
    return list(map(fetched, values[len(arguments) :]))


def check(function, *arguments, execution, shared=(), offset=0, ulps=2000):
    solver = fuse(function, shared=shared).as_solver(*arguments, execution=execution)
    expected = plainly(function, *arguments, shared=shared)
    positions = [function.__code__.co_varnames.index(name) for name in shared]
    assert_same(embedded(solver, arguments, expected, positions, offset), expected, ulps)
    return solver


def definite(rng, batch, n, dtype=np.float64):
    a = rng.normal(size=(batch, n, n)).astype(dtype)
    return a @ a.conj().mT + n * np.eye(n, dtype=dtype)


def step(a, b, damping):
    h = a @ a.T + damping * np.eye(len(a))
    x = np.linalg.solve(h, b)
    return x, np.linalg.cholesky(h), (x * x).sum(), a


EXECUTIONS = [
    Thread(),
    Block(),
    Block(BatchesPerBlock(5)),
    Block(BlockDim(8, 3, 3), BatchesPerBlock(15)),
    *[Block(BlockDim(n)) for n in (32, 33, 96, 160, 256, 1024) if FULL],
    *[Block(BlockDim(n), BatchesPerBlock(p)) for n in (32, 200) for p in (2, 3, 30) if FULL],
]


@pytest.mark.parametrize("execution", EXECUTIONS, ids=repr)
def test_it_agrees_with_numpy_on_arrays_of_any_alignment(rng, execution):
    a, b = rng.normal(size=(30, 6, 6)), rng.normal(size=(30, 6))
    solver = check(step, a, b, np.float64(2), execution=execution, offset=1)
    if stated := (soldx.Descriptor() + execution)._stated.values(BlockDim):
        assert solver.block_dim == stated


@pytest.mark.parametrize("team", planning.TEAMS if FULL else [1, 4, 64])
def test_every_team_takes_more_problems_than_the_block_has_teams(rng, monkeypatch, team):
    """With a loop whose long result and store are written a row at a time."""

    def smoothed(a, xs):
        def blend(level, x):
            level = np.linalg.solve(a, level + x)
            return level, level

        return soldx.scan(blend, *soldx.scan(blend, xs[0], xs), reverse=True)[1]

    ranked = embedding._unspread
    monkeypatch.setattr(
        embedding, "_unspread", lambda *a, **k: [p for p in ranked(*a, **k) if p.team == team]
    )
    threads, problems = max(team + 8, 40), 43 if team == 1 else 11 if team < 32 else 2
    a, xs = definite(rng, 2 * problems, 2), rng.normal(size=(2 * problems, 35, 2))
    execution = Block(BlockDim(threads), BatchesPerBlock(problems))
    solver = check(smoothed, a, xs, execution=execution)
    assert solver._embedded.plan.team == team and solver._embedded.store_bytes


def test_a_large_problem_keeps_its_values_in_work_under_thread(rng):
    a, b = definite(rng, 3, 40), rng.normal(size=(3, 40))
    solver = check(lambda a, b: np.linalg.solve(a, b), a, b, execution=Thread())
    assert solver.workspace_size >= a[0].nbytes


@pytest.mark.parametrize("threads", [None, *[160, 512] * FULL])
def test_a_large_problem_under_block(rng, threads):
    a, b = rng.normal(size=(2, 40, 40)), rng.normal(size=(2, 40))
    execution = Block(BlockDim(threads)) if threads else Block()
    solver = check(step, a, b, np.float64(9), execution=execution)
    assert solver.shared_memory_size == solver.workspace_size > 0


EVERY_KIND = {
    "cond": lambda a, b: linalg.cond(a),
    "det": lambda a, b: (linalg.det(a), *linalg.slogdet(a)),
    "eig": lambda a, b: (linalg.eigvals(a + b).real.sum(), linalg.solve_sylvester(a, a + b, a)),
    "eigh": lambda a, b: (np.abs(linalg.eigh(a)[1]), linalg.eigvalsh(a)),
    "least squares": lambda a, b: (linalg.lstsq(a[:, :3], b)[0], linalg.pinv(a[:3])),
    "nnls": lambda a, b: linalg.nnls(a[:, :3], b),
    "qr": lambda a, b: tuple(map(np.abs, linalg.qr(a))),
    "svd": lambda a, b: (np.abs(linalg.svd(a)[0]), linalg.matrix_rank(a)),
    "triangular": lambda a, b: linalg.solve_triangular(a, b),
    "elementwise": lambda a, b: (np.abs(np.exp(1j * b) ** 1.5), np.sort(b), np.hypot(a, b) % 3),
    "gradient": soldx.grad(lambda a, b: linalg.eigvalsh(a)[0] * linalg.slogdet(a + b)[1], (0, 1)),
}


@pytest.mark.parametrize("name", list(EVERY_KIND) * FULL)
@pytest.mark.parametrize("execution", [Thread(), Block(BatchesPerBlock(3))], ids=repr)
def test_it_agrees_with_the_batched_call_and_nvcc_has_no_warning(rng, tmp_path, name, execution):
    arguments = definite(rng, 3, 5), rng.uniform(size=(3, 5))
    expected = run(EVERY_KIND[name], *arguments)
    solver = fuse(EVERY_KIND[name]).as_solver(*arguments, execution=execution)
    assert_same(embedded(solver, arguments, expected), expected, ulps=1e5)
    if NVCC:
        (tmp_path / "user.cu").write_text(kernel_for(solver, [*arguments, *expected]).source)
        nvcc(tmp_path, "-c", "user.cu")


def test_a_gradient(rng):
    a, y = definite(rng, 4, 3), rng.normal(size=(4, 3))
    gradient = fuse(soldx.grad(lambda a, y: y @ linalg.solve(a, y), argnums=1))
    expected = [2 * np.linalg.solve(a, y[..., None])[..., 0]]
    assert_same(embedded(gradient.as_solver(a, y, execution=Thread()), [a, y], expected), expected)


@pytest.mark.parametrize("execution", [Thread(), *[Block(BatchesPerBlock(2))] * FULL], ids=repr)
def test_complex_values_and_arguments_that_are_not_read(rng, execution):
    def scaled(unread, a, z, also_unread):
        return np.linalg.inv(a) * z, np.abs(a).argmax()

    a = (definite(rng, 4, 3) + 1j * rng.normal(size=(4, 3, 3))).astype(np.complex64)
    check(scaled, np.ones((4, 2)), a, np.complex64(1 - 2j), np.int32(3), execution=execution)


def test_captured_values_are_those_of_the_time_and_lengths_those_of_the_examples(rng):
    small, large = rng.normal(size=5), np.r_[np.inf, rng.normal(size=299)]

    def looked_up(i, table):
        return large[:3] + soldx.take(large, i) * small[:3], table[i], table[i + 1]

    fused, i = fuse(looked_up, shared="table"), np.array([1, 5, 2, 6])
    fused.as_solver(i, np.ones(400))  # whose trace may serve the next
    solver = fused.as_solver(i, table := rng.normal(size=7), execution=Block(BatchesPerBlock(2)))
    expected = plainly(looked_up, np.minimum(i, 5), table, shared=["table"])
    for each in expected:
        each[3] = np.nan  # its index is past the end
    small[:], large[:] = 0, 0
    assert_same(embedded(solver, [i, table], expected, shared=[1]), expected)


def test_a_problem_that_fails_is_marked_and_spares_its_neighbours(rng):
    a = definite(rng, 4, 3)
    expected = np.linalg.cholesky(a)
    a[1, 2, 2], expected[1] = -1, np.nan
    solver = fuse(lambda a: linalg.cholesky(a)).as_solver(a, execution=Block(BatchesPerBlock(4)))
    (found,) = embedded(solver, [a], [expected])
    assert np.isnan(found[1]).any()
    assert_same([found[[0, 2, 3]]], [expected[[0, 2, 3]]])


def test_results_that_cannot_show_a_failure_are_followed_by_a_flag():
    x, i = np.ones((3, 4)), np.array([0, 4, 3])
    solver = fuse(lambda x, i: x[i] > 0).as_solver(x, i, execution=Thread())
    assert solver.signature.endswith("bool* out0, bool* failed, void* work)")
    found = embedded(solver, [x, i], [np.ones(3, bool)] * 2)
    assert [each.tolist() for each in found] == [[True, False, True], [False, True, False]]


CHAIN = """
extern "C" __global__ void chain(const double* a, double* x, int* info) {
  extern __shared__ __align__(16) char work[];
  __shared__ double gram[1 + 36], own[6];
  Gram::execute(a, gram + 1, work);
  Potrf::execute(gram + 1, info);
  Again::execute(gram + 1, own, work);
  if (threadIdx.x < 6) {
    double mine[2] = {own[threadIdx.x], 1}, length;
    Length::execute(mine, &length, nullptr);
    x[threadIdx.x] = length;
  }
}
"""


def chain():
    a, block = np.ones((1, 6, 6)), Block(BlockDim(64))
    diagonal = fuse(lambda a: np.diag(a) * np.array([1.0, 3, 2, 5, 4, 7])).as_solver(
        a, execution=block
    )
    solvers = {
        "Gram": fuse(lambda a: linalg.inv(a @ a.T)).as_solver(a, execution=block),
        "Potrf": Size(6) + Precision("f64") + Function("potrf") + block,
        "Diagonal": diagonal,
        "Again": diagonal,
        "Length": fuse(lambda x: np.sqrt(x @ x)).as_solver(a[:, 0, :2], execution=Thread()),
    }
    return Kernel(CHAIN, "chain", solvers=solvers), solvers["Gram"].shared_memory_size


@pytest.mark.parametrize("backend", dict.fromkeys([BACKEND, "cpu"]))
def test_solvers_of_both_kinds_work_on_shared_and_local_memory(rng, backend):
    kernel, shared = chain()
    a, x, info = definite(rng, 1, 6)[0], np.zeros(6), np.ones(1, np.int32)
    pickle.loads(pickle.dumps(kernel))(1, 64, (a, x, info), shared_mem=shared, backend=backend)
    diagonal = np.diag(np.linalg.cholesky(np.linalg.inv(a @ a.T)))
    assert_same([x], [np.hypot(diagonal * [1, 3, 2, 5, 4, 7], 1)])
    assert not info
    with pytest.raises(ValueError, match=r"built for \(64, 1, 1\)"):
        kernel(1, 32, (a, x, info), shared_mem=shared, backend=backend)


@pytest.mark.host
def test_a_result_in_the_place_of_an_input_stops_the_kernel():
    x = np.arange(3.0)[None]
    solver = fuse(lambda x: x[::-1]).as_solver(x, execution=Thread())
    text = "__global__ void run(double* x) { S::execute(x, x, nullptr); }"
    with pytest.raises(soldx.LaunchError, match="trap"):
        Kernel(text, "run", solvers={"S": solver})(1, 1, (x,), backend="cpu")
    assert x.tolist() == [[0, 1, 2]]


@pytest.mark.host
def test_nvrtc_keeps_a_threads_own_arrays_in_registers():
    solver = fuse(lambda a: linalg.cholesky(a)).as_solver(np.ones((1, 3, 3)), execution=Thread())
    text = """
    __global__ void run(double* x) {
      double a[9], l[9];
      S::execute(x, a, nullptr);
      S::execute(a, l, nullptr);
      S::execute(l, x, nullptr);
    }"""
    used = Kernel(text, "run", solvers={"S": solver}).resources()
    assert used.registers > 0 and used.stack == 0


@pytest.mark.host
@needs_nvcc
def test_nvcc_takes_it_without_a_warning(tmp_path):
    table, z = np.arange(300.0) ** 2, np.ones((1, 40, 2), np.complex64)

    def running(z, i, w):
        sums = soldx.scan(lambda s, x: (s + x, s), z[0], z)[1]
        return sums[::-1] * w, soldx.take(table, i)

    values = [z, np.ones(1, int), np.complex64(1)]
    solver = fuse(running).as_solver(*values, execution=Block(BatchesPerBlock(3)))
    other = kernel_for(solver, [*values, z, np.ones(1)]).source
    (tmp_path / "user.cu").write_text(chain()[0].source + other)
    nvcc(tmp_path, "-c", "user.cu")


@pytest.mark.host
def test_what_does_not_fit_is_refused_with_what_would():
    inverse, a = fuse(lambda a: linalg.inv(a)), np.empty((1, 100, 100))
    assert (solver := inverse.as_solver(a)).is_supported() and not solver.is_supported(75)
    assert not inverse.as_solver(a, execution=Block() + SM(75)).is_supported()

    squared = fuse(lambda a: (b := a @ a) @ b)
    large = squared.as_solver(np.empty((1, 200, 200)))
    assert not large.is_supported()
    with pytest.raises(
        DescriptorError, match=r"needs 320000 bytes.*232448.*about 7\d%.*Thread\(\)"
    ):
        Kernel("", "run", solvers={"S": large})
    many = squared.as_solver(a[:, :64, :64], execution=Block(BlockDim(32), BatchesPerBlock(64)))
    assert many.shared_memory_size < 2 * 64 * 64 * 8  # one team takes them in turn

    weights = np.arange(200_000.0) ** 2
    heavy = fuse(lambda x: x * weights).as_solver(np.ones(1), execution=Thread())
    assert not heavy.is_supported()
    with pytest.raises(DescriptorError, match=r"captures arrays of 1600000 bytes.*shared="):
        heavy.source("S")


@pytest.mark.host
def test_bad_requests():
    double, x = fuse(lambda x: 2 * x), np.ones((1, 3))
    for execution in Cluster(), BlockDim(32), Block() + Size(3):
        with pytest.raises(DescriptorError, match=re.escape("must be Thread(), or Block()")):
            double.as_solver(x, execution=execution)
    with pytest.raises(TypeError, match="not 'thread'"):
        double.as_solver(x, execution="thread")
    with pytest.raises(TypeError, match="as_solver"):
        Kernel("", "run", solvers={"S": double})
    solver = double.as_solver(x, execution=Thread())
    assert solver.workspace_size == 0 and not hasattr(solver, "block_dim")
    for name in "execute", "int", "a b":
        with pytest.raises(ValueError, match="name"):
            solver.source(name)

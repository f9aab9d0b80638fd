"""soldx.linalg on other libraries' arrays."""

import numpy as np
import pytest

from soldx import linalg
from soldx._call import taking

from ...references.cholesky import definite
from ...support.running import FULL
from .problems import assert_close

torch = pytest.importorskip("torch")

# The shapes of test_gradients.py, whose kernels these tests share.
A, B = np.split(definite(np.random.default_rng(0), 4, 3, np.float64), 2)

CALLS = {
    "solve": lambda a, b: linalg.solve(a, b=b),
    "eigh": lambda a, b: linalg.eigh(a),
    "slogdet": lambda a, b: linalg.slogdet(a),
    "cho_solve": lambda a, b: linalg.cho_solve(linalg.cho_factor(a, True), b),
}
if FULL:
    CALLS |= {
        name: lambda a, b, name=name: getattr(linalg, name)(a)
        for name in ("cholesky", "inv", "det", "qr", "svd", "svdvals", "pinv", "matrix_rank")
    } | {
        "solve_triangular": lambda a, b: linalg.solve_triangular(a, b[0, 0], "T"),
        "lu_solve": lambda a, b: linalg.lu_solve(linalg.lu_factor(a), b),
        "lstsq": lambda a, b: linalg.lstsq(a[..., :2], b, 1e-9),
        "raw": lambda a, b: linalg.qr(a, "raw"),
        "generalised": lambda a, b: linalg.eigh(a, b, subset_by_index=(0, 1)),
        "tridiagonal": lambda a, b: linalg.eigh_tridiagonal(a[:, 0], b[:, 0, :2]),
        "cutoffs": lambda a, b: linalg.pinv(a, rtol=b[:, 0, 0] * 1e-9),
    }


@pytest.fixture(params=["torch", "jax", "dask"])
def put(request):
    if request.param == "jax":
        jax = pytest.importorskip("jax")
        with jax.enable_x64(True):
            yield jax.numpy.asarray
    elif request.param == "dask":
        da = pytest.importorskip("dask.array")
        yield lambda array: da.from_array(array, chunks=1)
    else:
        yield torch.tensor


def assert_same(found, expected, kind):
    if isinstance(expected, tuple):
        assert type(found) is type(expected)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, kind)
    else:
        assert type(found) is kind and str(found.dtype).endswith(str(expected.dtype))
        assert_close(found, expected)


@pytest.mark.parametrize("name", CALLS)
def test_results_are_those_for_numpy_in_the_inputs_kind(put, name):
    assert_same(CALLS[name](put(A), put(B)), CALLS[name](A, B), type(put(A)))


def test_one_problem_and_plain_data(put):
    kind = type(put(A))
    assert_same(linalg.slogdet(put(A[0])), np.linalg.slogdet(A[0]), kind)
    assert_same(linalg.solve(A.tolist(), put(B)), np.linalg.solve(A, B), kind)
    assert_same(linalg.solve([put(A[0]), put(A[1])], B.tolist()), np.linalg.solve(A, B), kind)


def test_a_failure_is_an_error_or_nan(put):
    a = put(A * np.array([1, -1])[:, None, None])
    with pytest.raises(linalg.LinAlgError, match="not positive definite"):
        np.asarray(linalg.cholesky(a))
    found = np.asarray(linalg.cholesky(a, check=False))
    assert_close(found[0], np.linalg.cholesky(A[0]))
    assert np.isnan(found[1]).all()


def test_with_dask_a_failure_comes_at_compute_and_names_its_chunk():
    da = pytest.importorskip("dask.array")
    factors = linalg.cholesky(da.from_array(np.stack([*A, A[0], -A[1]]), chunks=2))
    with pytest.raises(linalg.LinAlgError, match=r"(?s)first in problem 1.*chunk \[2:4\]"):
        factors.compute()


def test_a_warm_unchecked_call_on_tensors_repeats_its_launch(device, monkeypatch):
    monkeypatch.setenv("SOLDX_BACKEND", device)
    a, b = torch.tensor(A, device=device), torch.tensor(B, device=device)
    linalg.solve(a, b, check=False)
    monkeypatch.setattr(taking, "inputs", lambda *arguments: pytest.fail("took the general way"))
    assert_close(linalg.solve(b, a, check=False), np.linalg.solve(B, A))
    assert linalg.solve(0 * a, b, check=False).isnan().all()


def test_wrong_arguments_get_pythons_errors():
    a = torch.tensor(A)
    for args, keywords in ((a, a), {}), ((a,), {"a": a}), ((a,), {"lower": True}):
        with pytest.raises(TypeError, match="argument"):
            linalg.inv(*args, **keywords)


@pytest.mark.parametrize("name", CALLS)
def test_fake_tensors_get_the_shapes_and_strides_of_real_ones(name):
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental.proxy_tensor import make_fx

    arrays = torch.tensor(A).mT, torch.tensor(B)

    def flat(a, b):
        results = CALLS[name](a, b)
        return list(results) if isinstance(results, tuple) else [results]

    graph = make_fx(flat)(*arrays)
    assert "torch.ops.soldx." in graph.code
    with FakeTensorMode() as mode:
        fakes = flat(*map(mode.from_tensor, arrays))
    for fake, real in zip(fakes, graph(*arrays), strict=True):
        assert (fake.shape, fake.stride(), fake.dtype) == (real.shape, real.stride(), real.dtype)


def test_a_stored_call_keeps_its_meaning():
    stored = '{"format": 1, "operands": ["a", "b"], "options": {"check": false}}'
    arrays = [torch.tensor(A), torch.tensor(B)]
    linalg.solve(*arrays)  # which registers the operators
    assert_close(torch.ops.soldx.solve(arrays, stored)[0], np.linalg.solve(A, B))
    with pytest.raises(ValueError, match="later release"):
        torch.ops.soldx.solve(arrays, stored.replace("1", "3"))


@pytest.mark.gpu
def test_an_unchecked_call_is_captured_in_a_graph():
    if not torch.cuda.is_available():
        pytest.skip("needs a build of PyTorch for CUDA")
    a, b, graph = torch.tensor(A).cuda(), torch.tensor(B).cuda(), torch.cuda.CUDAGraph()
    linalg.solve(a, b, check=False)
    with torch.cuda.graph(graph):
        x = linalg.solve(a, b, check=False)
    b.mul_(2)
    graph.replay()
    assert_close(x, np.linalg.solve(A, 2 * B))

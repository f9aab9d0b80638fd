"""Fused functions on other libraries' arrays."""

import pickle

import numpy as np
import pytest

import soldx

from .problems import assert_close

X, TABLE = np.arange(24.0).reshape(6, 4), np.arange(4.0)


@soldx.fuse(shared="table")
def blend(x, table, weight):
    return x + weight * table, {"rest": [x @ table]}


def assert_blended(result, kind, weight):
    assert type(result[0]) is type(result[1]["rest"][0]) is kind
    assert_close(result[0], X + weight * TABLE)
    assert_close(result[1]["rest"][0], X @ TABLE)


def test_torch(device):
    torch = pytest.importorskip("torch")
    x, table = torch.tensor(X, device=device), torch.tensor(TABLE, device=device)
    for weight in 2.0, 2.0, 3.0:
        assert_blended(result := blend(x, table, weight), torch.Tensor, weight)
    assert blend(x, table, 4.0, out=result)[0] is result[0]
    assert_blended(result, torch.Tensor, 4.0)
    with pytest.raises(ValueError, match="overlaps"):
        blend(x, table, 1.0, out=(x, result[1]))
    with pytest.raises(RuntimeError, match="blend has no gradient"):
        blend(x.requires_grad_(), table, 2.0, out=result)


def test_jax():
    jax = pytest.importorskip("jax")
    with jax.enable_x64(True):
        x, table = jax.numpy.asarray(X), jax.numpy.asarray(TABLE)
        assert_blended(result := blend(x, table, 2.0), type(x), 2.0)
        with pytest.raises(ValueError, match="immutable"):
            blend(x, table, 3.0, out=result)


def test_dask_gives_every_chunk_the_whole_of_a_shared_array():
    da = pytest.importorskip("dask.array")
    result = blend(da.from_array(X, chunks=(2, 3)), da.from_array(TABLE, chunks=2), 2.0)
    assert result[0].chunks == ((2, 2, 2), (4,))
    assert_blended(result, da.Array, 2.0)


def test_a_worker_loads_a_function_once_for_all_its_chunks():
    pytest.importorskip("dask.array")
    from soldx._call.adapters.dask_chunks import _OnChunks

    sent = pickle.dumps(_OnChunks(soldx.fuse(lambda x: 2 * x)._operation([1], {})[0], {}, None))
    assert pickle.loads(sent).operation is pickle.loads(sent).operation

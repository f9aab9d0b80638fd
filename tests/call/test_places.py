"""Which host arrays join a call's other arrays on their GPU. The GPU here is a mock."""

import contextlib
import functools

import numpy as np
import pytest

from soldx import Function, Precision, RuntimeSize, Size, linalg
from soldx._arrays import forms
from soldx._backends import cuda
from soldx._call import call as calling
from soldx._call.library import Library

pytestmark = pytest.mark.host


class OnGpu(np.ndarray):
    __array_priority__ = 1  # so that `concatenate` keeps the class


class LaunchedError(Exception):
    """Holds the devices of the arrays that the kernels would get."""


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    def describe(value):
        array = forms.describe(value)
        is_there = isinstance(value, OnGpu)
        return array._replace(form=array.form._replace(device=0)) if is_there else array

    def run(library, prepared, values, inputs, options):
        raise LaunchedError({array.form.device for array in inputs})

    monkeypatch.delenv("SOLDX_BACKEND", raising=False)
    monkeypatch.setattr(Library, "describe", staticmethod(describe))
    monkeypatch.setattr(Library, "device_of", lambda _, x: 0 if type(x) is OnGpu else forms.HOST)
    monkeypatch.setattr(Library, "uploaded", lambda _, data, device: describe(data.view(OnGpu)))
    monkeypatch.setattr(cuda, "using", lambda *_: contextlib.nullcontext())
    monkeypatch.setattr(cuda, "is_current", lambda _: True)
    monkeypatch.setattr(calling, "_shortcut", lambda *_: None)
    monkeypatch.setattr(calling, "_run", run)


A = np.ones((2, 13, 13)).view(OnGpu)
SIZED = Size(13) + Precision("f64") + Function("potrf") + RuntimeSize()


@pytest.mark.parametrize(
    "call",
    [
        functools.partial(linalg.matrix_rank, A, np.array([0.5, 3])),
        functools.partial(linalg.pinv, A, rtol=np.array(0.1)),
        functools.partial(linalg.cholesky, A, sizes=np.array([1, 2])),
        functools.partial(linalg.cholesky, [A[0], A[1, :5, :5]]),
        functools.partial(linalg.solve, A, [1.0] * 13),
        functools.partial(SIZED, A, sizes=np.array([1, 2])),
    ],
    ids=["tolerances", "one tolerance", "sizes", "list", "plain data", "descriptor"],
)
def test_tolerances_sizes_and_plain_data_follow(call):
    with pytest.raises(LaunchedError) as raised:
        call()
    assert raised.value.args == ({0},)


def test_operands_do_not():
    with pytest.raises(ValueError, match="a is on GPU 0 and b is on the host"):
        linalg.solve(A, np.ones(13))

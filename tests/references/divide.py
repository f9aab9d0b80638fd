from ..support import matrices as mx
from . import Reference
from .bisection import make_band
from .eigen import assert_decomposes, dense


def assert_stedc(spec, inputs, result):
    assert not result.info.any() and (result.c is not None) == spec.has_vectors
    t = dense(*inputs[:2])
    if spec.job == "multiply_vectors":
        t = inputs[2] @ t @ mx.adjoint(inputs[2])
    assert_decomposes(t, result.d, result.c)


REFERENCES = {"stedc": Reference(make_band, assert_stedc, ((1,), (2,), (7,), (37,)), ((4,), (27,)))}

"""Pointers never reach memory that their arrays have left."""

import copy
import pickle

import numpy as np
import pytest

from soldx import Pointers

from ...support.running import fetched, placed
from .problems import POSV, POTRF, N, assert_close, factored, system

A, B = system(3)
DUPLICATES = {"pickle": lambda x: pickle.loads(pickle.dumps(x)), "deepcopy": copy.deepcopy}


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def tensors(torch, device):
    return lambda batch: [torch.tensor(problem, device=device) for problem in batch]


def assert_each_close(arrays, expected):
    for array, problem in zip(arrays, expected, strict=True):
        assert_close(array, problem)


@pytest.mark.parametrize("how", DUPLICATES)
@pytest.mark.parametrize("library", ["native", "torch"])
def test_a_duplicate_has_memory_of_its_own(how, library, request):
    make = placed if library == "native" else request.getfixturevalue("torch").tensor
    arrays = [make(a) for a in A]
    duplicate = DUPLICATES[how](Pointers(arrays))
    POTRF(duplicate, overwrite=True)
    assert type(duplicate[0]) is type(arrays[0])
    assert_each_close(duplicate, factored(A))
    assert_each_close(arrays, A)


@pytest.mark.parametrize("how", DUPLICATES)
def test_arrays_duplicated_with_their_pointers_stay_theirs(how):
    arrays = [placed(a) for a in A]
    arrays, pointers = DUPLICATES[how]((arrays, Pointers(arrays)))
    POTRF(pointers, overwrite=True)
    assert_each_close(arrays, factored(A))


def test_a_shallow_copy_keeps_the_same_arrays_alive():
    same = copy.copy(original := Pointers([placed(a) for a in A]))
    first = original[0]
    del original
    POTRF(same, overwrite=True)
    assert same[0] is first
    assert_each_close(same, factored(A))


@pytest.mark.parametrize("how", DUPLICATES)
def test_bare_addresses_cannot_be_duplicated(how):
    pointers = Pointers(np.array([a.ctypes.data for a in A]), shape=(N, N), dtype="f8")
    with pytest.raises(TypeError, match="made from addresses"):
        DUPLICATES[how](pointers)


def _regrown(tensor, other):
    tensor.resize_(1 << 16).resize_(other.shape).copy_(other)


def _freed_and_refilled(tensor, other):
    tensor.untyped_storage().resize_(0)
    tensor.untyped_storage().resize_(other.nbytes)
    tensor.copy_(other)


MOVES = {
    "data": lambda tensor, other: setattr(tensor, "data", other),
    "set_": lambda tensor, other: tensor.set_(other),
    "other strides": lambda tensor, other: tensor.set_(other.mT.contiguous().mT),
    "transposed": lambda tensor, other: tensor.t_().copy_(other),
    "resize_": _regrown,
    "storage": _freed_and_refilled,
}


@pytest.mark.parametrize("move", MOVES)
def test_tensors_that_move_are_followed(tensors, move):
    a, b = tensors(np.ones_like(A)), tensors(np.ones_like(B))
    matrices, sides = Pointers(a), Pointers(b)
    POSV(matrices, sides)
    for tensor, other in zip(a + b, tensors(A) + tensors(B), strict=True):
        if move == "transposed" and other.shape != (N, N):
            tensor.copy_(other)
        else:
            MOVES[move](tensor, other)
    assert_close(POSV(matrices, sides).b, np.linalg.solve(A, B))
    assert POSV(matrices, sides, overwrite=True).b is sides
    assert_each_close(a, factored(A))
    assert_each_close(b, np.linalg.solve(A, B))


SPOILERS = {
    "emptied": lambda tensor: tensor.set_(),
    "smaller": lambda tensor: tensor.resize_(2, 2),
    "narrower": lambda tensor: setattr(tensor, "data", tensor.float()),
    "freed": lambda tensor: tensor.untyped_storage().resize_(0),
    "shrunk": lambda tensor: tensor.untyped_storage().resize_(8),
    "tracked": lambda tensor: tensor.requires_grad_(),
}


@pytest.mark.parametrize("spoil", SPOILERS)
def test_a_tensor_that_no_longer_fits_is_refused(tensors, spoil):
    pointers = Pointers(a := tensors(A))
    SPOILERS[spoil](a[1])
    with pytest.raises((TypeError, ValueError, RuntimeError), match=r"problem 1|storage|gradient"):
        POTRF(pointers, overwrite=True)
    assert_close(a[0], A[0])


def test_a_table_of_addresses_that_moves_is_followed(torch, tensors, device):
    a = tensors(A)
    table = torch.tensor([x.data_ptr() for x in a], device=device)
    pointers = Pointers(table, shape=(N, N), dtype="f8")
    table.data = table.flip(0)
    assert_close(POTRF(pointers).a, factored(A[::-1]))
    assert_close(pointers[0], A[-1])


@pytest.mark.parametrize("through_views", [False, True])
def test_numpy_cannot_resize_the_memory_away(through_views):
    owners = [a.copy() for a in A]
    pointers = Pointers([a[:] for a in owners] if through_views else owners)
    with pytest.raises(ValueError, match="cannot resize"):
        owners[1].resize(1 << 16, refcheck=False)
    assert_close(fetched(POTRF(pointers).a), factored(A))


def test_a_numpy_array_that_changes_in_place_is_seen():
    pointers = Pointers(arrays := [a.copy() for a in A])
    arrays[1].flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        POTRF(pointers, overwrite=True)
    arrays[1].flags.writeable = True
    arrays[2].resize(N * N)
    with pytest.raises(ValueError, match="problem 2"):
        POTRF(pointers, overwrite=True)
    assert_each_close(arrays[:2], A[:2])

"""A problem that fails at run time is marked in every result, or else the call raises."""

import numpy as np
import pytest

import soldx
from tests.support.running import BACKEND, fetched, placed

from .support import run

LABELS, INDEX = np.array([3, 9, 4]), np.array([1, 99, 2, -1])


@soldx.fuse(shared="labels")
def label_of(labels, i):
    return labels[i]


def test_every_result_of_a_failed_problem_is_marked():
    def each_type(labels, i):
        return [labels[i].astype(kind) for kind in ("i1", "i8", "f4", "c16", "u1", "?")]

    marks = -1, -1, np.nan, np.nan, 255, False
    for found, mark in zip(run(each_type, LABELS, INDEX, shared="labels"), marks, strict=True):
        np.testing.assert_array_equal(found, np.array([9, mark, 4, mark]).astype(found.dtype))


@pytest.mark.parametrize("kind", ["u1", "?", ">u2"])
def test_results_that_can_show_no_mark_raise(kind):
    labels = LABELS.astype(kind)
    good = label_of(labels, np.array([2, 0]), backend=BACKEND)
    assert good.tolist() == labels[[2, 0]].tolist()
    assert label_of(labels, np.array([1, 1]), out=good, backend=BACKEND) is good
    assert good.tolist() == labels[[1, 1]].tolist()
    for out in None, np.zeros(4, good.dtype):
        with pytest.raises(IndexError, match=r"2 of 4 .* first \[1\]: an index .*labels\[i\]"):
            label_of(labels, INDEX, out=out, backend=BACKEND)


def test_a_failure_in_a_loop_raises_and_an_empty_result_shows_no_mark():
    def total(x, count):
        return soldx.loop(count, lambda i, s: s + x[i], x[0] * 0), np.zeros(0)

    x = np.ones((2, 3), np.uint32)
    assert run(total, x, np.array([3, 1]))[0].tolist() == [3, 1]
    with pytest.raises(IndexError, match=r"first \[0\]"):
        run(total, x, np.array([4, 1]))


def test_a_warm_call_on_tensors_raises_too():
    import torch

    labels = torch.tensor([3, 9, 4], dtype=torch.uint8)
    for _ in range(2):
        assert label_of(labels, torch.tensor([2, 0]), backend=BACKEND).tolist() == [4, 3]
    with pytest.raises(IndexError):
        label_of(labels, torch.tensor([2, 3]), backend=BACKEND)


@pytest.mark.gpu
def test_only_a_call_that_must_wait_cannot_be_captured():
    import cupy

    signed, unsigned, index = map(placed, (LABELS, LABELS.astype("u1"), INDEX))
    result, stream = label_of(signed, index), cupy.cuda.Stream(non_blocking=True)
    result[...] = 0
    cupy.cuda.Device().synchronize()
    with stream:
        stream.begin_capture()
        label_of(signed, index, out=result)
        with pytest.raises(RuntimeError, match="cannot be captured"):
            label_of(unsigned, index)
        graph = stream.end_capture()
    graph.launch(stream)
    stream.synchronize()
    assert fetched(result).tolist() == [9, -1, 4, -1]

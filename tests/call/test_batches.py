"""What counts as an array or a batch, and which batches overlap."""

import itertools
import tracemalloc
from collections import namedtuple

import numpy as np
import pytest

from soldx import Function, Pointers, Precision, Size, linalg

POTRF = Size(2) + Precision("f64") + Function("potrf")
POSV = Size(2) + Precision("f64") + Function("posv")
A, B = np.array([[4.0, 2], [2, 5]]), np.ones(2)
Pair = namedtuple("Pair", "q r")

TAKERS = {
    "input": POTRF,
    "by name": lambda a: POSV(a=a, b=B),
    "in a list": lambda a: POTRF([a, a]),
    "out": lambda a: POTRF(A, out=(a, np.zeros((), "i4"))),
    "solve": lambda a: linalg.solve(a, B),
    "solve's right side": lambda a: linalg.solve(A, a),
    "linalg in a list": lambda a: linalg.det([a, a]),
    "eigh's b": lambda a: linalg.eigh(A, b=a),
    "lstsq": lambda a: linalg.lstsq(A, a),
    "lu_solve": lambda a: linalg.lu_solve((a, np.arange(2)), B),
    **{
        name: getattr(linalg, name)
        for name in "cholesky cond det eigvalsh inv lu_factor matrix_rank pinv qr svd".split()  # noqa: SIM905
    },
}


@pytest.mark.host
@pytest.mark.parametrize("taker", TAKERS)
def test_a_mask_is_never_dropped(taker):
    with pytest.raises(TypeError, match="masked"):
        TAKERS[taker](np.ma.masked_equal(A, 5))


@pytest.mark.host
@pytest.mark.parametrize("taker", TAKERS)
def test_a_named_tuple_of_arrays_is_no_batch(taker):
    with pytest.raises(TypeError, match=r"named tuple|is a Pair"):
        TAKERS[taker](Pair(A.copy(), A.copy()))


@pytest.mark.host
def test_pointers_refuse_a_masked_array():
    with pytest.raises(TypeError, match="masked"):
        Pointers([A, np.ma.masked_equal(A, 5)])


@pytest.mark.host
def test_a_named_tuple_of_numbers_is_a_vector():
    np.testing.assert_allclose(POSV(A, Pair(1.0, 1.0)).b, np.linalg.solve(A, B))


@pytest.mark.host
def test_views_are_refused_just_when_they_share_an_element(rng):
    def view(memory):
        steps = rng.choice([-3, -1, 1, 2], 2)
        row, column = rng.integers(3, 6, 2)
        tile = memory[row :: steps[0], column :: steps[1]][:2, :2]
        return tile.T if rng.integers(2) else tile

    outcomes = set()
    for _ in range(200):
        memory = np.ones((9, 9))
        a, b, c, d = views = [view(memory) for _ in range(4)]
        if rng.integers(2):
            pairs, given, keywords = itertools.combinations(views, 2), views, {"overwrite": True}
        else:
            pairs = [(c, d), *itertools.product((a, b), (c, d))]
            given, keywords = [a, b], {"out": ([c, d], np.zeros(2, "i4"))}
        outcomes.add(shared := any(np.shares_memory(*pair) for pair in pairs))
        if shared:
            with pytest.raises(ValueError, match="overlap"):
                POTRF(given, backend="cpu", **keywords)
            assert (memory == 1).all()
        else:
            POTRF(given, backend="cpu", **keywords)
    assert outcomes == {False, True}


@pytest.mark.host
def test_tiles_of_one_matrix_are_checked_in_little_memory():
    count, size = 88, 32
    whole = np.tile(4 * np.eye(size), (count, count))
    tiles = [tile for row in np.vsplit(whole, count) for tile in np.hsplit(row, count)]
    solver = Size(size) + Precision("f64") + Function("potrf")
    solver([tile.copy() for tile in tiles[:2]], overwrite=True, backend="cpu")
    tracemalloc.start()
    try:
        solver(tiles, overwrite=True, backend="cpu")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < whole.nbytes / 4
    assert (whole == np.tile(2 * np.eye(size), (count, count))).all()

"""Static arguments, and records of arrays."""

import dataclasses
import pickle
from typing import NamedTuple

import cloudpickle
import numpy as np
import pytest

import soldx


class Model(NamedTuple):
    gain: np.ndarray
    more: dict


@dataclasses.dataclass(frozen=True)
class Scale:
    by: object


def test_each_static_value_is_traced_once():
    seen = {}

    @soldx.fuse(static="value")
    def noted(x, value=3):
        seen.setdefault(object(), value)
        return x

    values = [1, 1.0, True, np.float32(1), 0.0, -0.0, (1, 2), (1.0, 2), Scale(1), Scale(1.0), None]
    values += [float("nan"), frozenset([1]), frozenset([True]), np.float32, "1"]
    x = np.ones(2)
    for value in *values, *pickle.loads(pickle.dumps(values)):
        noted(x, value)
    noted(x, value=1), noted(x), noted(x, 3)
    assert list(map(repr, seen.values())) == list(map(repr, [*values, 3]))


def test_a_static_value_gives_sizes_and_code_and_what_it_captures_counts():
    @soldx.fuse(static=("n", "step"))
    def orbit(x, n, *, step):
        return soldx.scan(lambda s, _: (step(s), s), x, length=n)[1]

    def scaled(s):
        return np.array([factor * s])[0]

    x = np.array([1.0, 2])
    for n, factor in (3, 2), (3, 5), (4, 5):
        expected = x[:, None] * factor ** np.arange(n)
        assert np.array_equal(orbit(x, n, step=scaled), expected)
    assert np.array_equal(cloudpickle.loads(cloudpickle.dumps(orbit))(x, 4, step=scaled), expected)
    assert np.array_equal(soldx.fuse(lambda x: orbit(x, 4, step=scaled))(x), expected)


@pytest.mark.parametrize("value", [[1], ([1],), {"a": 1}, np.ones(2), Scale([1])])
def test_an_unhashable_static_value_is_refused(value):
    with pytest.raises(TypeError, match="n is static, so it must be a hashable"):
        soldx.fuse(static="n")(lambda x, n: x)(np.ones(2), value)


@pytest.mark.parametrize(("name", "text"), [("methd", "method"), ("rest", "single arguments")])
def test_static_must_name_an_argument(name, text):
    with pytest.raises(ValueError, match=f"static names .*{text}"):
        soldx.fuse(static=name)(lambda x, method, *rest: x)


@soldx.fuse(shared="model", static="n")
def advance(state, model, n=2):
    def step(_, s):
        x, v = s["motion"]
        pushed = model.gain @ x * model.more["rate"] if model.more["how"] == "push" else 0
        return {"age": s["age"] + 1, "motion": (x + v, v + pushed)}

    return soldx.loop(n, step, state)


def records(rng, convert=np.asarray):
    x, v, gain = rng.random((3, 2)), rng.random((3, 2)), rng.random((2, 2))
    state = {"motion": (convert(x), convert(v)), "age": convert(np.zeros(3))}
    model = Model(convert(gain), {"rate": 0.5, "how": "push", "unused": None})
    return state, model, 2 * v + x + x @ gain.T / 2


@pytest.mark.parametrize("library", ["numpy", "torch", "jax.numpy", "dask.array"])
def test_records_are_arguments_state_and_results(rng, library):
    state, model, expected = records(rng, pytest.importorskip(library).asarray)
    found = advance(state, model)
    assert type(found["age"]) is type(state["age"])
    np.testing.assert_allclose(found["motion"][0], expected, 1e-6)
    assert np.asarray(advance(found, model=model, n=1)["age"]).tolist() == [3, 3, 3]


def test_a_worker_is_sent_static_values_and_records(rng):
    state, model, expected = records(rng, pytest.importorskip("dask.array").asarray)
    lazy = [advance(state, model, n)["motion"][0] for n in (2, 0)]
    moved = cloudpickle.loads(cloudpickle.dumps(lazy[0] - lazy[1]))
    np.testing.assert_allclose(moved, expected - np.asarray(state["motion"][0]))


def test_records_pass_to_inner_functions_and_to_out(rng):
    state, model, expected = records(rng)
    outer = soldx.fuse(lambda both: Model(*advance(both[0], model)["motion"]))
    found = outer([state])
    assert isinstance(found, Model)
    np.testing.assert_allclose(found.gain, expected)
    out = {"age": np.empty(3), "motion": (np.empty((3, 2)), np.empty((3, 2)))}
    advance(state, model, out=out)
    np.testing.assert_allclose(out["motion"][0], expected)


def test_a_message_names_the_part_of_a_record(rng):
    state, model, _ = records(rng)
    with pytest.raises(ValueError, match=r"state\['age'\] has \(4,\)"):
        advance(state | {"age": np.zeros(4)}, model)
    with pytest.raises(TypeError, match=r"model\.gain"):
        advance(state, model._replace(gain=np.ones((2, 2), np.float16)))
    with pytest.raises(TypeError):
        soldx.linalg.det(Model(np.eye(2), np.eye(2)))

"""What a fused function captures counts as it is at each call."""

import functools
import gc
import importlib
import pickle
import subprocess
import sys
import warnings
import weakref

import cloudpickle
import numpy as np
import pytest

import soldx
from soldx._fuse.guards.captures import guard_of
from tests.support.running import BACKEND, fetched, placed

X = np.ones((2, 3))

PRELUDE = """
import collections, contextvars, dataclasses, functools, threading, types, numpy as np, soldx
class Base:
    rate = 2.0
    def __init__(self): self.dt, self.step = 2.0, 0
    def scaled(self, x): return x * self.dt
    def __call__(self, x): return x * self.rate
    @property
    def double(self): return 2 * self.dt
    @classmethod
    def by_class(cls, x): return x * cls.rate
    @staticmethod
    def by_global(x): return x * dt
class Model(Base):
    def scaled(self, x): return super().scaled(x)
@dataclasses.dataclass(slots=True)
class Slots:
    dt: float = 2.0
def helper(x): return x * dt
def passed(x, given): return x * given.dt
def decorated(function):
    @functools.wraps(function)
    def wrapper(*args): return function(*args)
    return wrapper
def closure():
    value = 2.0
    def change(): nonlocal value; value = 3.0
    return (lambda x: x * value), change
dt, model, base, slots = 2.0, Model(), Base(), Slots()
settings = {"scale": 2.0, "step": 0, "inner": [types.SimpleNamespace(dt=2.0, step=0)]}
small, large, items = np.full(3, 2.0), np.full((300, 300), 2.0), [2.0, 2.0, 2.0]
local = threading.local(); local.dt = 2.0
dispatched = functools.singledispatch(abs); dispatched.register(float, helper)
module = types.ModuleType("config"); module.dt = 2.0; module.step = 0
"""

# The function, and a change that alters what it gives.
CHANGES = [
    ("lambda x: x * dt", "dt = 3.0"),
    ("lambda x: x * dt", "dt = 2j"),
    ("(dt := 0.0) or (lambda x: 1 / (x * dt))", "dt = -0.0"),
    ("(pair := closure())[0]", "pair[1]()"),
    ("lambda x: x * settings['scale']", "settings['scale'] = 3.0"),
    ("lambda x: x * settings.get('new', 2.0)", "settings['new'] = 3.0"),
    ("lambda x: x * settings['inner'][0].dt", "settings['inner'][0].dt = 3.0"),
    ("lambda x: x * [s.dt for s in settings['inner']][0]", "settings['inner'][0].dt = 3.0"),
    ("lambda x: x * items", "items[1] = 3.0"),
    ("lambda x: x * len(items)", "items.pop()"),
    ("lambda x: x * small", "small[1] = 3.0"),
    ("lambda x: x * small.shape[0]", "small = np.ones(2)"),
    ("lambda x: x * large.max()", "large[299, 7] = 3.0"),
    ("(large := large.T) is None or (lambda x: x * large.max())", "large[299, 7] = 3.0"),
    ("(view := large[::2]) is None or (lambda x: x * view.max())", "large[298, 7] = 3.0"),
    ("lambda x: x * module.dt", "module.dt = 3.0"),
    ("lambda x: passed(x, module)", "module.dt = 3.0"),
    ("lambda x: passed(x, slots)", "slots.dt = 3.0"),
    ("lambda x: x * model.double", "model.dt = 3.0"),
    ("lambda x: x * getattr(model, 'd' + 't'.lower())", "model.dt = 3.0"),
    ("lambda x: x * getattr(model, 'new', 2.0)", "model.new = 3.0"),
    ("lambda x: x * dataclasses.astuple(slots)[0]", "slots.dt = 3.0"),
    ("lambda x: x * Base().rate", "Base.rate = 3.0"),
    ("lambda x: x * globals()['dt']", "dt = 3.0"),
    ("base.scaled", "base.dt = 3.0"),
    ("model.scaled", "model.dt = 3.0"),
    ("model", "Base.rate = 3.0"),
    ("model", "model.rate = 3.0"),
    ("Model.by_class", "Model.rate = 3.0"),
    ("lambda x: model.by_global(x)", "dt = 3.0"),
    ("lambda x: helper(x)", "dt = 3.0"),
    ("lambda x: helper(x)", "helper = lambda x: x * 3.0"),
    ("lambda x: helper(x)", "helper.__code__ = (lambda x: x * 3.0).__code__"),
    ("decorated(helper)", "dt = 3.0"),
    ("np.errstate(all='ignore')(helper)", "dt = 3.0"),
    ("(inner := soldx.fuse(helper, batch_dims=0)) and (lambda x: inner(x))", "dt = 3.0"),
    ("lambda x: soldx.loop(1, lambda i, s: s * dt, x)", "dt = 3.0"),
    ("(g := lambda x, k=2.0: x * k)", "g.__defaults__ = (3.0,)"),
    ("(g := lambda x, *, k=small: x * k) and (lambda x: g(x))", "small[0] = 3.0"),
    ("functools.partial(lambda given, x: x * given.dt, model)", "model.dt = 3.0"),
    ("(g := functools.partial(lambda x, k: x * k, k=2.0))", "g.keywords['k'] = 3.0"),
    ("(p := np.poly1d([2.0])) is None or (lambda x: x * p(1))", "p.coeffs[0] = 3.0"),
    ("(v := contextvars.ContextVar('v')) and (lambda x: x * v.get(2.0))", "v.set(3.0)"),
    ("lambda x: passed(x, local)", "local.dt = 3.0"),
    ("lambda x: x * dispatched(1.0)", "dt = 3.0"),
    ("lambda x: x * abs(2.0)", "abs = lambda k: 3.0"),
    ("(q := collections.deque([2.0])) and (lambda x: x * q[0])", "q.appendleft(3.0)"),
]


def made(text):
    space = {"__name__": "program"}
    exec(f"{PRELUDE}\nf = {text}", space)
    return space


@pytest.mark.parametrize(("text", "change"), CHANGES)
def test_a_change_is_seen(text, change):
    space = made(text)
    fused, results = soldx.fuse(space["f"]), []
    for step in "", "", change:
        exec(step, space)
        results.append(fused(X, backend=BACKEND))
        with np.errstate(divide="ignore"):
            np.testing.assert_array_equal(results[-1][0], space["f"](X[0]))
    assert (results[0] != results[-1]).any()


@pytest.mark.parametrize(
    ("text", "change"),
    [
        ("lambda x: x * dt", "dt = float('2')"),
        ("lambda x: x * settings['scale']", "settings['step'] += 1"),
        ("lambda x: passed(x, module)", "module.step += 1"),
        ("model.scaled", "model.step += 1"),
        ("lambda x: x * large.shape[0]", "large += 1"),
        ("lambda x: items.append(1) or x", "items.clear()"),
        ("lambda x, y=small: x * y", "small += 1"),
    ],
)
def test_what_is_not_read_may_change(text, change):
    space = made(text)
    guard = guard_of(space["f"])
    exec(change, space)
    assert guard.changed() is None


def test_its_own_side_effects_cause_no_trace():
    count = 0

    @soldx.fuse
    def counted(x):
        nonlocal count
        count += 1
        return x

    for x in X, X[:, :2], X, X[:, :2]:
        counted.source(x)
    assert count == 2


def test_steady_change_gets_a_warning_and_old_constants_are_freed():
    table = np.arange(300.0) ** 2
    fused = soldx.fuse(lambda i: soldx.take(table, i))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for step in range(8):
            table[1] = step
            assert fused(np.array([1]), backend=BACKEND) == step
    old = weakref.ref(fused._version.traces[0])
    table[1] = -1
    with pytest.warns(UserWarning, match="keeps changing: table. Pass"):
        assert fused(np.array([1]), backend=BACKEND) == -1
    gc.collect()
    assert old() is None


def test_a_pickled_function_watches_its_own_copies():
    space = made("lambda x: x * small")
    copy, small = pickle.loads(cloudpickle.dumps((soldx.fuse(space["f"]), space["small"])))
    for value in 2.0, 3.0:
        small[:] = value
        assert (copy(X, backend=BACKEND) == value).all()


def test_a_warm_call_on_tensors_sees_a_change_even_in_a_tensor():
    import torch

    dt = torch.tensor(2.0)
    fused = soldx.fuse(lambda x: x * float(dt))
    for value in 2.0, 2.0, 2.0, 3.0:
        dt.fill_(value)
        assert (fused(torch.from_numpy(X), backend=BACKEND) == value).all()


WORKED = """
import soldx
dt = 1.0

@soldx.fuse
def step(a):
    for _ in range(600):  # deeper than pickle could follow
        a = -a
    return soldx.loop(1, lambda i, s: s * dt, soldx.linalg.cholesky(a))
"""


def test_a_lazy_call_keeps_the_values_of_its_time_in_any_process(tmp_path, monkeypatch):
    import dask.array

    (tmp_path / "worked.py").write_text(WORKED)
    monkeypatch.syspath_prepend(tmp_path)
    worked, lazy = importlib.import_module("worked"), []
    for worked.dt in 2.0, 3.0:
        lazy.append(worked.step(dask.array.ones((4, 1, 1), chunks=2), backend="cpu"))
    worked.dt = 4.0
    total = (lazy[0] + 10 * lazy[1]).max()
    assert total.compute(scheduler="synchronous") == 32
    worker = "import pickle, sys; print(pickle.load(sys.stdin.buffer).compute(scheduler='sync'))"
    run = functools.partial(subprocess.run, stdout=subprocess.PIPE, check=True, timeout=120)
    assert float(run([sys.executable, "-c", worker], input=cloudpickle.dumps(total)).stdout) == 32


@pytest.mark.gpu
def test_a_graph_keeps_the_constants_that_it_captured():
    import cupy

    table, index = np.arange(300.0) ** 2, placed(np.array([3]))
    fused = soldx.fuse(lambda i: soldx.take(table, i))
    result, stream = fused(index), cupy.cuda.Stream(non_blocking=True)
    cupy.cuda.Device().synchronize()
    with stream:
        stream.begin_capture()
        fused(index, out=result)
        graph = stream.end_capture()
    for value in -1, -2, -3:
        table[3] = value
        assert fetched(fused(index)) == value
        gc.collect()
    graph.launch(stream)
    stream.synchronize()
    assert fetched(result) == 9

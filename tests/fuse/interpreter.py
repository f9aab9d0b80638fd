"""Works out a traced graph in NumPy, which checks a trace without the cost of compiling it."""

import numpy as np
import scipy.special

from soldx._fuse.ir import graph as g

from . import stand_ins

_ELEMENTWISE = {
    **{name: getattr(scipy.special, name) for name in ("erf", "erfc", "gammaln")},
    "cast": lambda x: x,
    "mantissa": lambda x: np.frexp(x)[0],
    "exponent": lambda x: np.frexp(x)[1],
    "complex": lambda re, im: np.stack(np.broadcast_arrays(re, im), -1).view(
        np.result_type(re, 1j)
    )[..., 0],
}


def _elementwise(node, *args):
    if node.operation == "cast" and node.dtype.kind not in "bc":
        return args[0].real
    if node.operation == "power" and node.dtype.kind == "i":  # NumPy would raise
        return np.where(args[1] < 0, 0, np.power(args[0], np.maximum(args[1], 0)))
    return (_ELEMENTWISE.get(node.operation) or getattr(np, node.operation))(*args)


def _remap(node, source):
    grid = np.indices(node.shape, sparse=True)
    at = [offset + sum(s * grid[axis] for axis, s in steps) for offset, steps in node.coordinates]
    return source[tuple(at)]


def _gather(node, table, valid, *indices):
    picked = tuple(index[valid] for index in indices)
    assert all((index >= 0).all() for index in picked), "the kernel would read out of bounds"
    found = np.zeros(node.shape, node.dtype)
    found[valid] = table[picked]
    return found


def _scatter(node, table, valid, values, *indices):
    changed, picked = np.array(table), tuple(index[valid] for index in indices)
    assert all((index >= 0).all() for index in picked), "the kernel would write out of bounds"
    assert not node.is_unique or len(set(zip(*picked, strict=True))) in (1, valid.sum())
    if node.operation == "set":
        changed[picked] = values[valid]
    else:
        getattr(np, node.operation).at(changed, picked, values[valid])
    return changed


def _reduce(node, terms):
    if node.operation == "norm":
        return np.linalg.norm(terms.astype(np.clongdouble), axis=-1)
    return getattr(np, node.operation)(terms, -1)


_RULES = {
    g.Constant: lambda node: node.value,
    g.Positions: lambda node: np.arange(node.size),
    g.Input: lambda node: node.captured,
    g.Length: lambda node: node.of.shape[0],
    g.Elementwise: _elementwise,
    g.Remap: _remap,
    g.Reshape: lambda node, source: source.reshape(node.shape),
    g.Concatenate: lambda node, *parts: np.concatenate(parts, node.axis),
    g.Gather: _gather,
    g.Scatter: _scatter,
    g.Reduce: _reduce,
    g.Result: lambda node, state: state[node.position],
    g.Product: lambda node, a, b: a @ b,
}


def _loop(loop, values):
    inside = g.reachable([*loop.updates, *(a for k in loop.kept for a in k.args)], loop.body.depth)
    kept = [np.full(node.shape, 77).astype(node.dtype) for node in loop.kept]  # rubbish
    state = [values[node] for node in loop.initial]
    for i in range(values[loop.count]):
        known = {**values, loop.counter: np.asarray(i), **dict(zip(loop.state, state, strict=True))}
        if loop.stop and known[loop.stop]:
            break
        _evaluate(inside, known, loop.body.depth)
        state = [known[node] for node in loop.updates]
        for rows, node in zip(kept, loop.kept, strict=True):
            value, valid, row = (known[arg] for arg in node.args)
            if valid:
                assert row >= 0, "the kernel would write out of bounds"
                rows[row] = value
    return [*state, *kept]


def _evaluate(nodes, values, depth=0):
    for node in nodes:
        if node in values or isinstance(node, g.Keep) or node.scope.depth > depth:
            continue
        if isinstance(node, g.Loop):
            values[node] = _loop(node, values)
        elif isinstance(node, g.Call):
            given = [values[arg] for arg in node.args]
            if node.wanted and not given.pop():
                values[node] = stand_ins.skipped(node.spec)
            else:
                values[node] = stand_ins.called(node.spec, *given)
        elif not node.size:
            values[node] = np.zeros(node.shape, node.dtype)
        else:
            value = _RULES[type(node)](node, *(values[arg] for arg in node.args))
            values[node] = np.broadcast_to(value, node.shape).astype(node.dtype)


def interpret(trace, arguments):
    """The results for one problem. SciPy stands in for the routines that linalg calls."""
    values = {node: np.asarray(arguments[at], node.dtype) for node, at in trace.arguments.items()}
    _evaluate(trace.nodes, values)
    return [values[node] for node in trace.outputs]

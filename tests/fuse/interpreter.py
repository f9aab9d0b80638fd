"""Works out a traced graph in NumPy, which checks a trace without the cost of compiling it."""

import numpy as np

from soldx._fuse.ir import graph as g

_ELEMENTWISE = {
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
    g.Reduce: _reduce,
    g.Result: lambda node, state: state[node.position],
    g.Product: lambda node, a, b: a @ b,
}


def _loop(loop, values):
    inside = g.reachable(loop.updates, loop.body.depth)
    state = [values[node] for node in loop.initial]
    for i in range(values[loop.count]):
        known = {**values, loop.counter: np.asarray(i), **dict(zip(loop.state, state, strict=True))}
        if loop.stop and known[loop.stop]:
            break
        _evaluate(inside, known, loop.body.depth)
        state = [known[node] for node in loop.updates]
    return state


def _evaluate(nodes, values, depth=0):
    for node in nodes:
        if node in values or node.scope.depth > depth:
            continue
        if isinstance(node, g.Loop):
            values[node] = _loop(node, values)
        elif not node.size:
            values[node] = np.zeros(node.shape, node.dtype)
        else:
            value = _RULES[type(node)](node, *(values[arg] for arg in node.args))
            values[node] = np.broadcast_to(value, node.shape).astype(node.dtype)


def interpret(trace, arguments):
    """The results for one problem. The graph must have no routine."""
    values = {node: np.asarray(arguments[at], node.dtype) for node, at in trace.arguments.items()}
    _evaluate(trace.nodes, values)
    return [values[node] for node in trace.outputs]

"""Says what to write where code needed a traced value's numbers, from the line that it is on."""

import ast
import linecache
import math
import traceback
from collections.abc import Iterator
from types import FrameType

import numpy as np

from ..ir.location import Location, is_users
from .tracer import LINALG, NotConcreteError, Tracer

_TAKE_LIKE = frozenset(
    {"arange", "array", "asarray", "empty", "eye", "full", "identity", "ones", "tri", "zeros"}
)
_IN_SCIPY = {"erf": "erf", "erfc": "erfc", "lgamma": "gammaln"}


def _nodes(frame: FrameType) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))))
    except SyntaxError:  # the file has changed, or is a notebook's
        return []


def _called(frame: FrameType, offset: int) -> ast.expr | None:
    """The function that the instruction at this offset calls."""
    _, line, _, column = list(frame.f_code.co_positions())[offset // 2]
    calls = (node for node in _nodes(frame) if isinstance(node, ast.Call))
    return next((c.func for c in calls if (c.end_lineno, c.end_col_offset) == (line, column)), None)


def _last_word(function: ast.expr) -> str:
    return ast.unparse(function).rpartition(".")[2]


def _updated_arrays(frame: FrameType, line: int) -> Iterator[str]:
    """The variables for NumPy's arrays that the statement on this line updates."""
    for node in _nodes(frame):
        is_update = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
        if isinstance(node, ast.Subscript | ast.AugAssign) and (
            node.lineno <= line <= (node.end_lineno or 0)
        ):
            target: ast.expr = node.target if isinstance(node, ast.AugAssign) else node
            is_update |= target is not node
            while isinstance(target, ast.Subscript | ast.Attribute):
                target = target.value
            name = ast.unparse(target)
            if is_update and isinstance(frame.f_locals.get(name), np.ndarray):
                yield name


def _line_with_like(frame: FrameType, line: int, name: str) -> str | None:
    code, variables = frame.f_code, frame.f_locals
    made = [
        node
        for node in _nodes(frame)
        if isinstance(node, ast.Assign) and code.co_firstlineno <= node.lineno <= line
        if list(map(ast.unparse, node.targets)) == [name]
    ]
    # Arguments come first, and they are there when the array is made.
    models = [n for n in (*code.co_varnames, *variables) if isinstance(variables.get(n), Tracer)]
    if not made or not models:
        return None
    last = max(made, key=lambda node: node.lineno)
    like, value = ast.keyword("like", ast.Name(models[0])), last.value
    if isinstance(value, ast.Call) and _last_word(value.func) in _TAKE_LIKE:
        value = ast.Call(value.func, value.args, [*value.keywords, like])
    else:
        value = ast.Call(ast.Name("np.array"), [value], [like])
    return (
        f"{name} is NumPy's own array, which cannot take a traced value. On line {last.lineno}, "
        f"write\n    {name} = {ast.unparse(value)}"
    )


def _for_call(function: ast.expr, inner_module: str) -> str | None:
    name = _last_word(function)
    if inner_module.startswith("scipy"):
        if name in LINALG:
            return f"SciPy's {name} cannot be traced. Use soldx.linalg.{name}; mind its defaults."
        return (
            f"SciPy's {name} cannot be traced. Write it with NumPy and soldx.linalg, which has "
            f"{', '.join(sorted(LINALG))}."
        )
    if name == "dot" and isinstance(function, ast.Attribute):
        return (
            f"a constant's .dot cannot be traced. Use np.dot({ast.unparse(function.value)}, ...)."
        )
    if hasattr(math, name) and ast.unparse(function) in (name, f"math.{name}"):
        if name in _IN_SCIPY:
            return f"math.{name} cannot be traced. Use scipy.special.{_IN_SCIPY[name]}."
        if hasattr(np, name):
            return f"math.{name} cannot be traced. Use np.{name}."
    return None


def for_failure(error: Exception) -> TypeError | None:
    """An error to raise instead, if the user's source shows more than this one says."""
    # NumPy reports an element that it could not convert as a ValueError, with that as its cause.
    cause = error if isinstance(error, NotConcreteError) else error.__cause__
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    modules = [str(frame.f_globals.get("__name__")) for frame in frames]
    users = [at for at, module in enumerate(modules) if is_users(module)]
    if not isinstance(cause, NotConcreteError) or not users:
        return None
    entry = error.__traceback__
    while entry and entry.tb_frame is not frames[users[-1]]:
        entry = entry.tb_next
    assert entry
    frame, line = entry.tb_frame, entry.tb_lineno
    if function := _called(frame, entry.tb_lasti):
        message = _for_call(function, "".join(modules[users[-1] + 1 :][:1]))
    else:
        name = next(_updated_arrays(frame, line), None)
        message = name and _line_with_like(frame, line, name)
    if not message and cause is error:
        return None
    return TypeError(f"{message or cause}\n  at {Location(frame.f_code.co_filename, line)}")

"""A staged call as JSON, for another library's graph. A saved program holds it.

Format 1 is a call of `soldx.linalg` in public words, and keeps its meaning in later releases. It
has `operands`, the parameters that the arrays go to, and `options`, the other arguments by name.

Format 2 is any other call, and is for one release. Its `operation` says how to find the operation
again and holds no code. Its `numbers` are the values that are not arrays.
"""

import functools
import json
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._plan.memo import remembered
from .operation import FINDERS, RESTORERS, ArrayKind, Kind, NumberKind, Operation, Stored
from .staged import Origin, Staged, Typed, stage, staged_for

ANY_CALL = "call"  # the name under which format 2 is stored

# What this process has written or read. A graph that names one may run at any later time.
_known: dict[str, Staged] = {}


def _release() -> str:
    return str(sys.modules["soldx"].__version__)


def _kinds_as_json(kinds: Sequence[Kind]) -> list[Any]:
    return [kind._asdict() | {"dtype": kind.dtype.name} for kind in kinds]


def _kind(stored: dict[str, Any]) -> Kind:
    dtype = np.dtype(stored["dtype"])
    if "shape" not in stored:
        return NumberKind(dtype, stored["is_weak"])
    return ArrayKind(tuple(stored["shape"]), dtype, stored["is_shared"], stored["is_weak"])


def _source(staged: Staged) -> Stored:
    """Of one that is derived from no other."""
    assert staged.operation.stored is not None
    return staged.operation.stored()


def _as_json(staged: Staged) -> dict[str, Any]:
    kinds = _kinds_as_json(staged.kinds)
    if origin := staged.origin:
        parent = _as_json(origin.parent)
        return {"kinds": kinds, "of": parent, "wanted": origin.wanted, "given": origin.given}
    function, options = _source(staged)
    operands = [parameter.name for parameter in staged.parameters]
    found = {"function": function, "options": options, "operands": operands}
    return found | {"kinds": kinds, "digest": staged.original.digest()}


def _candidates(stored: dict[str, Any]) -> Iterator[Operation]:
    function, options = stored["function"], stored["options"]
    if function in FINDERS:
        yield from FINDERS[function](options)
    else:
        yield RESTORERS[function](options | dict.fromkeys(stored["operands"], ...))[0]


def _found(stored: dict[str, Any]) -> Staged:
    kinds = tuple(map(_kind, stored["kinds"]))
    if "of" in stored:
        given = stored["given"] and tuple(stored["given"])
        origin = Origin(_found(stored["of"]), tuple(stored["wanted"]), given)
        return staged_for(origin.operation(), kinds, origin=origin)
    name, cause = None, None
    for operation in _candidates(stored):
        name = operation.name
        try:
            staged = staged_for(operation, kinds)
        except Exception as error:  # another function of the same name may suit
            cause = error
            continue
        if staged.original.digest() == stored["digest"]:
            return staged
    if name:
        raise LookupError(
            f"{name} does not compute what it did when this program was saved: its code, or a "
            "value that it captures, has changed. Restore that, or export the program again."
        ) from cause
    raise LookupError(
        f"this program calls the fused function {stored['options']['name']}. Define or import "
        "that first. If it takes static arguments, keywords or records, also call it once as the "
        "program does."
    )


@remembered(1024)
def _text(staged: Staged) -> str:
    text = json.dumps({"release": _release(), **_as_json(staged)}, default=np.generic.item)
    _known.setdefault(text, staged)
    return text


def _is_public(staged: Staged, values: Sequence[Any]) -> bool:
    """Whether the function would tell the same problems from the shapes alone."""
    if staged.origin or _source(staged).function not in RESTORERS:
        return False
    shapes = [tuple(getattr(value, "shape", ())) for value in values]
    return list(staged.operation.batch_axes(shapes)) == staged.batch_axes(shapes)


def encoded(staged: Staged, values: Sequence[Any]) -> tuple[str, list[Any], str]:
    """The name to store it under, the values that are arrays, and the JSON."""
    numbers = {at: x for at, x in enumerate(values) if isinstance(staged.kinds[at], NumberKind)}
    arrays = [value for at, value in enumerate(values) if at not in numbers]
    if _is_public(staged, values):
        function, options = _source(staged)
        names = [parameter.name for parameter in staged.parameters]
        operands = [name for at, name in enumerate(names) if at not in numbers]
        options = {**options, **{names[at]: number for at, number in numbers.items()}}
        stored = {"format": 1, "operands": operands, "options": options}
        return function, arrays, json.dumps(stored, default=np.generic.item)
    parts = [[x.real, x.imag] if np.iscomplexobj(x) else x for x in numbers.values()]
    listed = json.dumps(parts, default=np.generic.item)
    return ANY_CALL, arrays, f'{{"format": 2, "operation": {_text(staged)}, "numbers": {listed}}}'


def _number(kind: NumberKind, stored: Any) -> Any:
    number = complex(*stored) if isinstance(stored, list) else stored
    return number if kind.is_weak else kind.dtype.type(number)


@functools.lru_cache(1024)
def _decoded(name: str, text: str) -> tuple[Any, list[Any]]:
    """The operation and its values. In place of each array is a range that holds its position."""
    stored = json.loads(text)
    if stored["format"] == 1:
        places = {operand: range(at, at + 1) for at, operand in enumerate(stored["operands"])}
        return RESTORERS[name]({**stored["options"], **places})
    if stored["format"] != 2 or name != ANY_CALL:
        raise ValueError(f"this call of {name} was stored by a later release. Upgrade soldx.")
    if (release := stored["operation"]["release"]) != _release():
        raise ValueError(
            f"this program was saved with soldx {release}, but this is {_release()}. Only plain "
            "calls of soldx.linalg last between releases. Export it again."
        )
    if not (staged := _known.get(key := json.dumps(stored["operation"]))):
        staged = _known.setdefault(key, _found(stored["operation"]))
    numbers, places_left = iter(stored["numbers"]), iter(range(len(staged.kinds)))
    return staged, [
        _number(kind, next(numbers))
        if isinstance(kind, NumberKind)
        else range(at := next(places_left), at + 1)
        for kind in staged.kinds
    ]


def decoded(
    name: str, text: str, arrays: Sequence[Any], types: Sequence[Typed]
) -> tuple[Staged, list[Any]]:
    """Undoes `encoded`, given the arrays and their types."""
    operation, places = _decoded(name, text)
    typed = [types[x.start] if isinstance(x, range) else x for x in places]
    values = [arrays[x.start] if isinstance(x, range) else x for x in places]
    if not isinstance(operation, Staged):
        return stage(operation, typed), values
    operation.check(typed)
    return operation, values

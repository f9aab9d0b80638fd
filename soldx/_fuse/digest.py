"""A name for what a trace computes, which is the same in every process."""

import dataclasses
import hashlib
from typing import Any

import numpy as np

from .._routines.record import Routine
from .ir import graph as g
from .ir.graph import Node
from .trace.recording import Trace

_INCIDENTAL = {"name", "location", "number", "is_weak", "is_typed_by_constants"}


def _is_default(value: Any, default: Any) -> bool:
    return type(value) is type(default) and value == default


def digest(trace: Trace, with_values: bool = True) -> str:
    """It owes nothing to names, to lines or to the order of statements.

    Without values it tells only the structure, which leaves out floating constants, the contents
    of captured arrays, and the length of a shared array that the graph does not depend on.
    """
    met: list[Node] = []
    numbers: dict[Node, int] = {}

    def fields(record: Any) -> list[Any]:
        """Defaults go unsaid, so that a new field changes no digest."""
        given = ((field, getattr(record, field.name)) for field in dataclasses.fields(record))
        return [
            (field.name, plain(value))
            for field, value in given
            if field.name not in _INCIDENTAL and not _is_default(value, field.default)
        ]

    def plain(value: Any) -> Any:
        if isinstance(value, Node):
            if value not in numbers:
                numbers[value] = len(met)
                met.append(value)
            return f"#{numbers[value]}"
        if isinstance(value, np.ndarray):
            is_structure = not value.ndim and value.dtype.kind in "biu"  # such as a loop's count
            return hashlib.sha256(value.tobytes() * (with_values or is_structure)).hexdigest()
        if isinstance(value, g.Scope):
            return value.depth
        if isinstance(value, Routine):
            return value.name
        if isinstance(value, tuple | list):
            return list(map(plain, value))
        return fields(value) if dataclasses.is_dataclass(value) else str(value)

    found = hashlib.sha256(repr(plain(trace.outputs)).encode())
    for node in met:  # which grows
        own = dict(fields(node))
        if isinstance(node, g.Input) and node.is_shared and not with_values:
            own["shape"] = own["shape"][1:]
        found.update(repr((type(node).__name__, trace.arguments.get(node), own)).encode())
    return found.hexdigest()

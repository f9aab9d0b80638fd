"""What is known of the values of integer scalars, which spares checks that could never fail."""

from weakref import WeakKeyDictionary

import numpy as np

from .graph import Constant, Node

Range = tuple[int, int]  # the least and the most

_known: WeakKeyDictionary[Node, Range] = WeakKeyDictionary()


def of(node: Node) -> Range:
    """For a node of integers or of bools."""
    if isinstance(node, Constant):
        return int(node.value.min()), int(node.value.max())
    if node.dtype.kind == "b":
        return 0, 1
    return _known.get(node) or (np.iinfo(node.dtype).min, np.iinfo(node.dtype).max)


def limited(node: Node, known: Range) -> Node:
    _known[node] = known
    return node


def _corners(name: str, a: Range, b: Range) -> list[int] | None:
    """Values that bound the operation's results."""
    size = max(map(abs, a))
    if name in ("add", "subtract", "multiply"):
        return [getattr(x, f"__{name[:3]}__")(y) for x in a for y in b]
    if name in ("negative", "positive", "absolute"):
        return {"negative": [-a[0], -a[1]], "positive": [*a], "absolute": [0, size]}[name]
    if name == "floor_divide":
        return [x // y for x in a for y in b] if b[0] > 0 else [-size, size]
    if name == "remainder":
        return [0, *b]
    if name == "power" and b[0] >= 0 and (size <= 1 or b[1] < 64):
        most = max(1, size) ** min(b[1], 64)
        return [-most if a[0] < 0 else min(1, a[0]), most]
    if name == "left_shift" and b[1] < 64:
        return [x << max(0, y) for x in a for y in b] + [0] * (b[0] < 0)
    return None


def of_result(name: str, *args: Node) -> Range | None:
    """Of an operation on Python's integers, if an int64 is sure to hold it."""
    values = _corners(name, of(args[0]), of(args[-1]))
    if values is None or min(values) < -(2**63) or max(values) >= 2**63:
        return None
    return min(values), max(values)

"""Gives immutable nodes the behaviour of NumPy's memory: an update shows in every view.

A `Cell` is one array's memory, and holds the node that is its present value. A `View` is a part of
a cell. Its shadow is a NumPy array whose elements mean nothing, to which the same indices and
functions are applied, so that NumPy decides what is a view, and its strides say of what.
"""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..ir import indexing, operations, scopes, strided
from ..ir.graph import Node, Scope, Shape
from ..ir.location import user_location

Shadow = np.ndarray[Any, Any]

_before: WeakKeyDictionary[Scope, dict["Cell", Node]] = WeakKeyDictionary()
_ages = itertools.count()
_frozen = ContextVar("frozen", default=(-1, ""))  # cells made before this, and why


def undo_outer_updates(body: Scope) -> dict["Cell", Node]:
    """Gives the cells from outside that a loop's body updated, with their restored values."""
    updated = _before.pop(body, {})
    for cell, node in updated.items():
        cell.node = node
    return updated


@contextlib.contextmanager
def only_reading(refusal: str) -> Iterator[None]:
    """Within it, only arrays that are made within it can be updated."""
    token = _frozen.set((next(_ages), refusal))
    try:
        yield
    finally:
        _frozen.reset(token)


def long_axes(shape: Shape) -> list[int]:
    return [extent for extent in shape if extent != 1]


class Cell:
    def __init__(self, node: Node, is_packed: bool) -> None:
        self.node = node
        self.is_packed = is_packed  # NumPy's array is known to lie in C order
        self._scope, self._age = scopes.current(), next(_ages)
        self._doubt = ""  # why its value is no longer known
        self._twins = [
            self
        ]  # the cells that NumPy might give the same memory, in a list they share

    @cached_property
    def shadow(self) -> Shadow:
        return np.empty(self.node.shape, self.node.dtype)

    @property
    def root(self) -> "Cell":
        return self

    def read(self) -> Node:
        if self._doubt:
            raise TypeError(self._doubt)
        return self.node

    def write(self, node: Node) -> None:
        if not scopes.is_open(self._scope):
            raise TypeError("an array is updated outside the function or loop body that made it.")
        if self._age < _frozen.get()[0]:
            raise TypeError(_frozen.get()[1])
        if self._scope is not scopes.current():
            _before.setdefault(scopes.current(), {}).setdefault(self, self.node)
        for twin in self._twins:
            if twin is not self:
                twin.forget(
                    "this array may or may not share memory with one that was updated at "
                    f"{user_location()}. Whether reshape and ravel copy depends on the order in "
                    "memory, which is not traced here. Call .copy() before or after them."
                )
        self.node, self._twins = node, [self]

    def forget(self, reason: str) -> None:
        self._doubt = reason

    def may_be(self, other: "Cell") -> None:
        """For a new cell. Once one of the two is updated, the other cannot be read."""
        self._twins = other.root._twins
        self._twins.append(self)


class Window(Cell):
    """The part of a view that a basic index with traced integers picks."""

    def __init__(self, node: Node, whole: "View", key: Sequence[Any], is_packed: bool) -> None:
        super().__init__(node, is_packed)
        self._whole, self._key, self._seen = whole, key, whole.read()

    @property
    def root(self) -> Cell:
        return self._whole.cell.root

    def shows(self, whole: "View", key: Sequence[Any]) -> bool:
        return whole is self._whole and key == self._key

    def read(self) -> Node:
        if (whole := self._whole.read()) is not self._seen:
            self.node, self._seen = indexing.index(whole, self._key), whole
        return self.node

    def write(self, node: Node) -> None:
        self._whole.write(indexing.updated(self._whole.read(), self._key, node, add=False))


def _address(shadow: Shadow) -> int:
    return int(shadow.__array_interface__["data"][0])


class View:
    def __init__(self, cell: Cell, node: Node, shadow: Shadow | None = None) -> None:
        """`node` is its value now. With no shadow it is the whole cell."""
        self.cell, self._shadow, self.is_writeable = cell, shadow, True
        self._node, self._seen = node, cell.node

    @classmethod
    def new(cls, node: Node, is_packed: bool = False) -> "View":
        return cls(Cell(node, is_packed or len(long_axes(node.shape)) < 2), node)

    @property
    def shadow(self) -> Shadow:
        return self.cell.shadow if self._shadow is None else self._shadow

    @property
    def is_in_c_order(self) -> bool:
        """Whether its strides are known to fall from axis to axis, gaps aside."""
        if not self.cell.is_packed:
            return len(long_axes(self._node.shape)) < 2
        return self._shadow is None or strided.is_in_c_order(self._shadow)

    @property
    def is_packed(self) -> bool:
        """Whether it is known to lie in C order, without gaps."""
        return self.cell.is_packed and (self._shadow is None or self._shadow.flags.c_contiguous)

    @staticmethod
    def allows_writes(shadow: Shadow) -> bool:
        """Unlike `flags`, this counts np.broadcast_arrays's results as read-only."""
        return not shadow.__array_interface__["data"][1]

    def perhaps_copied(self, node: Node) -> "View":
        """An array that is a view of this one or a copy, as their unknown order decides."""
        view = View(Cell(node, is_packed=False), node)
        view.cell.may_be(self.cell)
        view.is_writeable = self.is_writeable
        return view

    def derived(self, node: Node, shadow: Shadow, depends_on_order: bool = False) -> "View":
        """The array that an operation makes, given what it made of the node and of the shadow."""
        is_writeable = self.allows_writes(shadow)
        if depends_on_order and not self.cell.is_packed:
            view = self.perhaps_copied(node)
        elif np.may_share_memory(shadow, self.shadow) or not shadow.size:
            view = View(self.cell, node, shadow)
        else:
            view = View.new(node, self.cell.is_packed and shadow.flags.c_contiguous)
            view.is_writeable = is_writeable
            return view
        view.is_writeable = is_writeable and self.is_writeable
        return view

    def window(self, node: Node, key: Sequence[Any]) -> "View":
        """For a basic index with traced integers."""
        view = View.new(node)
        if self._node.size:
            is_packed = self.cell.is_packed and strided.is_packed_part(self.shadow, key)
            view = View(Window(node, self, key, is_packed), node)
        view.is_writeable = self.is_writeable
        return view

    def is_part(self, whole: "View", key: Sequence[Any]) -> bool:
        """Whether it is whole[key], for a basic index. `x[key] += y` assigns that to itself."""
        if any(isinstance(item, Node) for item in key):
            is_whole_cell = self._shadow is None
            return is_whole_cell and isinstance(self.cell, Window) and self.cell.shows(whole, key)
        return (
            self.cell is whole.cell
            and self.shadow.__array_interface__ == whole.shadow[(*key,)].__array_interface__
        )

    def _place(self) -> tuple[strided.Place, str]:
        """Where it lies in the cell, and the part of complex numbers that it shows, if only one."""
        own, whole = self.shadow, self.cell.shadow
        offset, within = divmod(_address(own) - _address(whole), whole.itemsize)
        strides = tuple(stride // whole.itemsize for stride in own.strides)
        part = "" if own.dtype == whole.dtype else "imag" if within else "real"
        return strided.Place(own.shape, offset, strides), part

    def read(self) -> Node:
        whole = self.cell.read()
        if self._shadow is None:
            return whole
        if whole is not self._seen and self._node.size:
            place, part = self._place()
            self._node, self._seen = _part(strided.read(whole, place), part), whole
        return self._node

    def check_writeable(self) -> None:
        if not self.is_writeable:
            raise ValueError("assignment destination is read-only. Update a .copy() of it.")

    def write(self, node: Node) -> None:
        """The node has this view's shape and dtype."""
        self.check_writeable()
        whole = self.cell.read()
        if self._shadow is None:
            self.cell.write(node)
        elif node.size:
            place, part = self._place()
            changed = strided.written(_part(whole, part), place, node)
            if part:
                parts = (changed if name == part else _part(whole, name) for name in _PARTS)
                changed = operations.elementwise("complex", whole.dtype, *parts)
            self.cell.write(changed)
            if self.cell.root is self.cell:
                self._node, self._seen = node, changed


_PARTS = "real", "imag"


def _part(node: Node, name: str) -> Node:
    return operations.elementwise(name, operations.real_dtype(node.dtype), node) if name else node

"""The scopes that are being traced on this thread, outermost first."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from .graph import ANYWHERE, Node, Risk, Scope
from .location import user_location

_open: ContextVar[tuple[Scope, ...]] = ContextVar("scopes", default=())


def is_tracing() -> bool:
    return bool(_open.get())


def current() -> Scope:
    return _open.get()[-1]


def is_open(scope: Scope) -> bool:
    return scope in _open.get()


def fail_if(flag: Node, error: type[Exception], reason: str) -> None:
    """Fails each problem for which a boolean scalar holds. failures.py says what follows."""
    current().faults.append(flag)
    _open.get()[0].risks[Risk(error, reason, user_location())] = None


@contextlib.contextmanager
def without_faults() -> Iterator[None]:
    """For soldx's own array code, whose indices can be wrong only in a problem that has failed."""
    count = len(faults := current().faults)
    yield
    del faults[count:]


@contextlib.contextmanager
def entered(nested: bool) -> Iterator[Scope]:
    """A loop's body if `nested`, and else a function's."""
    outer = _open.get() if nested else ()
    token = _open.set((*outer, scope := Scope(len(outer))))
    try:
        yield scope
    finally:
        _open.reset(token)


def visible(node: Node) -> Node:
    if is_tracing() and (node.scope is ANYWHERE or node.scope in _open.get()):
        return node
    made = f" It was made at {node.location}." if node.location else ""
    raise TypeError(
        "a traced value is used outside the fused function or loop body that made it. "
        f"Return it, as a result or as part of the loop's state.{made}"
    )

"""Sends small problems the ways of large ones, so that emulation reaches them."""

import contextlib

import pytest

from soldx._fuse import candidates, launches
from soldx._fuse.cut import ordering, routing, splitting
from soldx._fuse.plan import planning, spreading
from soldx._plan import memo


def _cut(patch):
    patch(candidates, "best_route", lambda trace, *_: routing.routes(trace)[-1])
    patch(ordering, "LARGE", 40)
    patch(ordering, "_LIGHT", 24)
    patch(splitting, "RUN", 16)
    patch(splitting, "_THIN", 3)
    patch(spreading, "BLOCK_ELEMENTS", 64)
    patch(spreading, "TEAM", 64)


def _pool(patch):
    place = planning.place_with_pool
    patch(candidates, "best_route", lambda trace, *_: routing.uncut(trace))
    patch(launches, "room_for", lambda places: 4096)
    patch(planning, "on_chip", lambda *_: [])
    patch(planning, "place_with_pool", lambda *given: place(*given[:-1], min(given[-1], 256)))


WAYS = {"cut": _cut, "pool": _pool}


@contextlib.contextmanager
def forced(way):
    """Every function is cut, or else is one launch with all but tiny values in a pool."""
    with pytest.MonkeyPatch.context() as patches:
        WAYS[way](patches.setattr)
        memo.forget()
        try:
            yield
        finally:
            memo.forget()

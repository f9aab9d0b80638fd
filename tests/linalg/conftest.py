import contextlib

import pytest

from ..support.routes import WAYS, forced
from ..support.running import ON_GPU
from .calling import ROUTES, Library


@pytest.fixture(params=ROUTES)
def la(request, monkeypatch):
    """soldx.linalg, as it runs by default, by a GPU's plans where there is none, or by a way that
    large problems take."""
    if request.param != "default" and not ON_GPU:
        monkeypatch.setenv("SOLDX_BACKEND", "emulate")
    with forced(request.param) if request.param in WAYS else contextlib.nullcontext():
        yield Library()

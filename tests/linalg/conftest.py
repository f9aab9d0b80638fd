import pytest

from .calling import ROUTES, Library


@pytest.fixture(params=ROUTES)
def la(request, monkeypatch):
    """soldx.linalg, as it runs by default, and by a GPU's plans where there is none."""
    if request.param == "emulated":
        monkeypatch.setenv("SOLDX_BACKEND", "emulate")
    return Library()

import pytest

from soldx._linalg import routes, running

from .calling import ROUTES, Library


def _in_steps(operation, check):
    return lambda batch, *given: routes.in_steps(operation, batch, check, *given)


@pytest.fixture(params=ROUTES)
def la(request, monkeypatch):
    """soldx.linalg, by each route. 'steps' treats every problem as too large for the chip."""
    if request.param == "steps":
        monkeypatch.setattr(routes, "one_launch", _in_steps)
        monkeypatch.setattr(running, "_runners", {})
    if request.param == "emulated":
        monkeypatch.setenv("SOLDX_BACKEND", "emulate")
    return Library()

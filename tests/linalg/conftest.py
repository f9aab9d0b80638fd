import pytest

from .calling import Library


@pytest.fixture
def la():
    return Library()

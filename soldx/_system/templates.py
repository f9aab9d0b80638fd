"""Where the C++ lies: inside the package in a wheel, and beside it in a checkout."""

import functools
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
IS_CHECKOUT = not (_PACKAGE / "templates").is_dir()
TEMPLATES = (_PACKAGE.parent if IS_CHECKOUT else _PACKAGE) / "templates"


@functools.cache
def read(name: str) -> str:
    return (TEMPLATES / name).read_text(encoding="utf-8")

"""Where a user's files go, and how to write one so that no reader sees it half done."""

import os
import sys
from pathlib import Path


def _user_folder(variable: str, on_mac: str, elsewhere: str) -> Path:
    usual = on_mac if sys.platform == "darwin" else elsewhere
    # Unlike Path.expanduser, this does not raise for a user who has no home.
    return Path(os.path.expanduser(os.environ.get(variable) or usual), "soldx").absolute()  # noqa: PTH111


def user_cache() -> Path:
    return _user_folder("XDG_CACHE_HOME", "~/Library/Caches", "~/.cache")


def user_data() -> Path:
    return _user_folder("XDG_DATA_HOME", "~/Library/Application Support", "~/.local/share")


def named_by(variable: str) -> Path | None:
    """The folder in an environment variable, if it is set."""
    chosen = os.environ.get(variable)
    return Path(chosen).expanduser().absolute() if chosen else None


def replace_text(path: Path, text: str) -> None:
    """Afterwards the file is all old or all new, whatever fails. A link keeps pointing at it."""
    path = path.resolve()
    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with partial.open("x", encoding="utf-8", newline="\n") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            partial.chmod(path.stat().st_mode & 0o777)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)

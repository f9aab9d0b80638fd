"""Where a user's files go, and how to write one so that no reader sees it half done."""

import os
import sys
from pathlib import Path

from platformdirs.macos import MacOS
from platformdirs.unix import Unix


def _user_folder(variable: str, kind: str) -> Path:
    """Users' files lie there, so it must not move: on Windows too it is as on Unix."""
    if chosen := named_by(variable):  # platformdirs passes over one that begins with ~ or C:
        return chosen / "soldx"
    try:
        return Path(getattr((MacOS if sys.platform == "darwin" else Unix)("soldx"), kind))
    except RuntimeError:  # a user with no home, who is told that this cannot be written
        return Path(os.devnull, "soldx")


def user_cache() -> Path:
    return _user_folder("XDG_CACHE_HOME", "user_cache_dir")


def user_data() -> Path:
    return _user_folder("XDG_DATA_HOME", "user_data_dir")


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

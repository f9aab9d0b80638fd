"""Text for a terminal."""

import shutil
import textwrap
from collections.abc import Sequence

_MAX_WIDTH = 100


def print_rows(rows: Sequence[tuple[str, str]], indent: str = "  ") -> None:
    """Two columns, of which the second is wrapped. Paths stay whole."""
    width = min(_MAX_WIDTH, shutil.get_terminal_size((_MAX_WIDTH, 0)).columns)
    longest = max((len(name) for name, _ in rows), default=0)
    for name, value in rows:
        start = f"{indent}{name:<{longest}}  "
        lines = textwrap.wrap(
            value, max(30, width - len(start)), break_long_words=False, break_on_hyphens=False
        )
        print((start + f"\n{' ' * len(start)}".join(lines)).rstrip())


def amount(size: float) -> str:
    for unit in "bytes", "KiB", "MiB":
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} GiB"

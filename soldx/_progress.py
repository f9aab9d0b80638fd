"""A progress bar on standard error."""

import shutil
import sys
import time
from typing import Self

_BAR_WIDTH = 20
_SECONDS_BETWEEN_LINES = 5  # in a log, where a line cannot be drawn again


class Progress:
    """Use it in a `with` statement. The total may grow as work is found."""

    def __init__(self, title: str, shown: bool = True) -> None:
        self._title, self._shown = title, shown and sys.stderr is not None
        self._redraws = self._shown and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._done = self._total = 0
        self._start = self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._total:
            self._draw("", "\n")

    def expect(self, more: int) -> None:
        self._total += more
        if more:
            self._draw("compiling", "" if self._redraws else "\n")

    def advance(self, note: str) -> None:
        self._done += 1
        if self._redraws:
            self._draw(note, "")
        elif time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._draw(note, "\n")

    def _draw(self, note: str, end: str) -> None:
        if not self._shown:
            return
        self._last_line = time.monotonic()
        bar = "#" * (_BAR_WIDTH * self._done // self._total)
        count = f"{self._done}/{self._total} {self._last_line - self._start:.0f} s"
        line = f"{self._title} [{bar:.<{_BAR_WIDTH}}] {count} {note}".rstrip()
        if self._redraws:
            width = shutil.get_terminal_size().columns - 1
            line = f"\r{line[:width]:<{width}}"
        print(line, end=end, file=sys.stderr, flush=True)

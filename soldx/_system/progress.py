"""A progress bar on standard error."""

import sys
import threading

from tqdm import tqdm

_SECONDS_BETWEEN_DRAWS = {True: 0.1, False: 5}  # on a terminal, and in a log


class Progress(tqdm):  # type: ignore[type-arg]
    """Use it in a `with` statement. The total may grow as work is found."""

    total: int
    monitor_interval = 0  # or a thread would outlive the bar

    def __init__(self, title: str, shown: bool = True) -> None:
        shown = shown and sys.stderr is not None
        interval = _SECONDS_BETWEEN_DRAWS[shown and sys.stderr.isatty()]
        super().__init__(desc=title, total=0, disable=not shown, mininterval=interval, miniters=1)

    def expect(self, more: int) -> None:
        self.total += more
        self.set_postfix_str("compiling")

    def advance(self, note: str) -> None:
        self.set_postfix_str(note, refresh=False)
        self.update()


# tqdm's own lock is one of multiprocessing's, and making it would fix the program's start method.
Progress.set_lock(threading.RLock())

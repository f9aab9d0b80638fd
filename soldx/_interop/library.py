"""What lending needs from an array library."""

import abc
import contextlib
from collections.abc import Callable, Sequence
from typing import Any


class Library(abc.ABC):
    """One is made for each call. `sample` is one of the call's arrays."""

    def __init__(self, name: str, sample: Any) -> None:
        self.name, self.sample = name, sample

    @abc.abstractmethod
    def device_of(self, value: Any) -> int:
        """A GPU's number, or HOST. It refuses an array that is anywhere else."""

    @abc.abstractmethod
    def view(self, value: Any, written: bool) -> Any:
        """A NumPy or CuPy array of its values, ready for use on the current stream."""

    @abc.abstractmethod
    def lasting_view(self, value: Any) -> Any:
        """A view that is never a copy, for use through its address at any later time."""

    @abc.abstractmethod
    def adopt(self, result: Any) -> Any:
        """The library's array over a result's memory."""

    def will_write(self, values: Sequence[Any]) -> None:  # noqa: B027
        """Refuses arrays that are immutable."""

    def on_host(self) -> contextlib.AbstractContextManager[Any]:
        """Surrounds a call on host arrays."""
        return contextlib.nullcontext()

    def on_device(self, device: int, stream: Any) -> contextlib.AbstractContextManager[Any]:
        """Surrounds a call on a GPU. The device is current, and so is `stream` unless None."""
        return contextlib.nullcontext()

    def untraced(self, run: Callable[[], Any]) -> Any:
        """Runs the whole call, out of sight of the library's compiler."""
        return run()

    def check(self) -> None:  # noqa: B027
        """Comes after the last view is made, and before anything is written."""

    def release(self, device: int, views: Sequence[Any]) -> None:  # noqa: B027
        """Comes after the launches, even if the call then failed."""

    def finish(self) -> None:  # noqa: B027
        """Comes after a call that succeeded."""

"""What lending needs from an array library."""

import abc
import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from .._backends import cuda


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

    @abc.abstractmethod
    def marks(self, values: Sequence[Any]) -> Any:
        """What stays equal for as long as the arrays' lasting views stand for them."""

    def is_read_only(self, value: Any) -> bool:
        return False

    def will_write(self, values: Sequence[Any]) -> None:
        """Refuses arrays that are immutable."""
        if any(map(self.is_read_only, values)):
            raise ValueError(f"{self.name}: an array to write to is read-only.")

    @abc.abstractmethod
    def exposed_view(self, value: Any) -> Any:
        """A lasting view for a user's kernel, which may or may not write to it."""

    def refuse_recording(self) -> None:  # noqa: B027
        """Refuses a call that a tracer of the library would leave out of its record."""

    def on_host(self) -> contextlib.AbstractContextManager[Any]:
        """Surrounds a call on host arrays."""
        return contextlib.nullcontext()

    def on_device(self, device: int, stream: Any) -> contextlib.AbstractContextManager[Any]:
        """Surrounds a call on a GPU. It makes the device current, and `stream` unless None."""
        return cuda.using(device, stream)

    def untraced(self, run: Callable[[], Any]) -> Any:
        """Runs the whole call, out of sight of the library's compiler."""
        return run()

    def check(self) -> None:  # noqa: B027
        """Comes after the last view is made, and before anything is written."""

    def release(self, device: int, views: Sequence[Any]) -> None:  # noqa: B027
        """Comes after the launches, even if the call then failed."""

    def finish(self) -> None:  # noqa: B027
        """Comes after a call that succeeded."""

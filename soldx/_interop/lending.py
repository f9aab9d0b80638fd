"""Runs a call on views of another library's arrays, and gives that library the results."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._call.arrays import HOST, describe, place
from . import kinds
from .cuda_interface import CudaInterface
from .dlpack import DLPack, Jax
from .library import Library


def library_for(kind: str, name: str, sample: Any) -> Library:
    if kind == kinds.TORCH:
        from .pytorch import Torch

        return Torch(name, sample)
    return {kinds.JAX: Jax, kinds.CUDA_INTERFACE: CudaInterface}.get(kind, DLPack)(name, sample)


class _Loan:
    """The views of one call, and the arrays that they are of."""

    def __init__(self, kind: str, library: Library, by_address: bool) -> None:
        self._kind, self._library, self._by_address = kind, library, by_address
        self._owners: dict[int, Any] = {}  # of the views that are written to, by their ids
        self.views: dict[tuple[int, bool], Any] = {}

    def borrow(self, value: Any, written: bool) -> Any:
        """The same array gives the same view, so that the function can tell."""
        if (key := (id(value), written)) not in self.views:
            self.views[key] = view = self._view(value, written)
            if written:
                self._owners[id(view)] = value
        return self.views[key]

    def _view(self, value: Any, written: bool) -> Any:
        if isinstance(value, dict):
            return {key: self.borrow(item, written) for key, item in value.items()}
        if isinstance(value, list | tuple) and (written or any(map(kinds.is_foreign, value))):
            return [self.borrow(item, written) for item in value]
        if (kind := kinds.kind_of(value)) is None:
            return value
        if kind != self._kind:
            raise TypeError(
                f"{self._library.name}: a {kind} array cannot go with {self._kind} arrays."
            )
        if kinds.is_pointers(value):
            return value._lent(self._library, lambda now: self._view(now, written), written)
        if self._by_address:
            return (self._library.exposed_view if written else self._library.lasting_view)(value)
        return self._library.view(value, written)

    def give(self, result: Any) -> Any:
        if result is None or id(result) in self._owners:
            return self._owners.get(id(result))
        if isinstance(result, dict):
            return {key: self.give(item) for key, item in result.items()}
        if isinstance(result, tuple | list):
            make: Any = getattr(result, "_make", type(result))
            return make([self.give(item) for item in result])
        return self._library.adopt(np.array(result) if isinstance(result, np.generic) else result)


def _device(library: Library, name: str, values: Sequence[Any]) -> int:
    """The one GPU that any of the arrays are on, if there is one."""
    found = set()
    for value in map(kinds.sample_of, values):
        if kinds.is_foreign(value):
            found.add(library.device_of(value))
        elif array := describe(value):
            found.add(array.form.device)
    if len(found := found - {HOST}) > 1:
        places = " and ".join(map(place, sorted(found)))
        raise ValueError(f"{name}: the arrays are on {places}. Move them to one place.")
    return found.pop() if found else HOST


@contextlib.contextmanager
def _running_on(library: Library, device: int, stream: Any) -> Iterator[None]:
    if device == HOST:
        with library.on_host():
            yield
    else:
        with library.on_device(device, stream):
            yield


def lasting_views(name: str, arrays: Sequence[Any]) -> tuple[list[Any], Any]:
    """Views of foreign arrays, to be used through their addresses, and the library's marks."""
    if (kind := kinds.common_kind(name, arrays)) == kinds.DASK:
        raise TypeError(f"{name} takes no Dask arrays, since they have no addresses.")
    library = library_for(kind, name, arrays[0])
    for index, array in enumerate(arrays):
        if kinds.kind_of(array) != kind or kinds.sample_of(array) is not array:
            found = type(array).__name__
            raise TypeError(f"problem {index} is a {found}, not an array of the batch's kind")
    with _running_on(library, library.device_of(arrays[0]), None):
        return list(map(library.lasting_view, arrays)), library.marks(arrays)


def view_like(sample: Any, view: Any) -> Any:
    """A NumPy or CuPy array's memory, as an array of the same library as `sample`."""
    return DLPack("Pointers", sample).adopt(view)


def call(
    kind: str,
    function: Callable[..., Any],
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    name: str,
    overwritten: Collection[int],
    by_address: bool,
    is_operator: bool = False,
) -> Any:
    """is_operator: the library has seen the call, as one of its own operators."""
    sample = kinds.sample_of(next(filter(kinds.is_foreign, arguments)))
    library, out = library_for(kind, name, sample), keywords.get("out")

    def run() -> Any:
        if not is_operator:
            library.refuse_recording()
        loan, passed = _Loan(kind, library, by_address), dict(keywords)
        device = _device(library, name, arguments)
        with _running_on(library, device, keywords.get("stream")):
            views = [loan.borrow(value, i in overwritten) for i, value in enumerate(arguments)]
            if out is not None:
                passed["out"] = loan.borrow(out, written=True)
            library.check()
            try:
                result = function(*views, **passed)
            except KeyboardInterrupt:  # some problems may have been written
                library.finish()
                raise
            finally:
                library.release(device, list(loan.views.values()))
            library.finish()
            return loan.give(result)

    return library.untraced(run)

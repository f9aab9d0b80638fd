"""What a variable holds in place of one of NumPy's functions, while some thread traces."""

import copy
from collections.abc import Callable
from typing import Any


class StandIn:
    """It equals the original and is pickled as that, so it is no change to a guard."""

    __slots__ = "_call", "original"

    def __init__(self, original: Any, call: Callable[..., Any]) -> None:
        self.original, self._call = original, call

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(self.original, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)

    def __eq__(self, other: object) -> bool:
        return self.original is (other.original if isinstance(other, StandIn) else other)

    def __hash__(self) -> int:
        return hash(self.original)

    def __reduce__(self) -> Any:
        return copy.copy, (self.original,)

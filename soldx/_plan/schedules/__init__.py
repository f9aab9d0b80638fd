"""The schedules that each method offers. Every routine also has the general one."""

from collections.abc import Callable, Iterable, Iterator

from ..model import Schedule, Setting
from . import cholesky, general, substitution

_BY_METHOD: dict[str, Callable[[Setting], Iterable[Schedule]]] = {
    "cholesky": cholesky.schedules,
    "substitution": substitution.schedules,
}


def of(setting: Setting) -> Iterator[Schedule]:
    if method := setting.spec.routine.method:
        yield from _BY_METHOD[method](setting)
    yield from general.schedules(setting)

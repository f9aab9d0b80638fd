"""For routines in which each thread passes down whole columns."""

from collections.abc import Iterator

from ..model import Schedule, Setting
from .one_pass import teams_for


def schedules(setting: Setting) -> Iterator[Schedule]:
    main = setting.main
    return teams_for(setting, main.rows if main.mirrored else main.cols, lambda lanes: (1, lanes))

"""The registry of routines. Everything else about a routine follows from its record.

Each module here but `record` and `workspace` is a family: its docstring's first line is the
title, and ROUTINES holds its records.
"""

import importlib
import pkgutil
from types import ModuleType

from .record import Routine

FAMILIES: dict[str, ModuleType] = {
    module.name: importlib.import_module(f"{__name__}.{module.name}")
    for module in pkgutil.iter_modules(__path__)
    if module.name not in ("record", "workspace")
}
ROUTINES: dict[str, Routine] = {
    routine.name: routine for family in FAMILIES.values() for routine in family.ROUTINES
}


def title(family: ModuleType) -> str:
    return str(family.__doc__).splitlines()[0].rstrip(".")

"""The registry of routines. Everything else about a routine follows from its record."""

from . import cholesky, triangular
from .record import Routine

FAMILIES: dict[str, tuple[Routine, ...]] = {
    "Cholesky": cholesky.ROUTINES,
    "Triangular": triangular.ROUTINES,
}
ROUTINES = {routine.name: routine for family in FAMILIES.values() for routine in family}

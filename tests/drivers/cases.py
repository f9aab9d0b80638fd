"""What the tests of the direct drivers share."""

from soldx import Function, Size
from soldx._drivers.crews import Crew
from soldx._drivers.driver import Way
from soldx._drivers.lu import Steps

from ..support.running import of_dtype

ALONE, CLUSTER, COOPERATIVE = Crew(1, 64), Crew(3, 64, is_cluster=True), Crew(2, 64)
ONLY = Way("only")
HELD = Steps(ALONE)


def in_memory(crew):
    return Steps(crew, holds=False)


def routine(name, dtype, *size):
    return Size(*size) + Function(name) + of_dtype(dtype)

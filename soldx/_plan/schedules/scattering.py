"""What a schedule pays for writing parts of sectors, unless its matrices are staged."""

from ..estimate import SECTOR
from ..model import Effort, PlanRequest

REREADS = 16  # for each element; fitted to hetrd, hegst, steqr and bdsvd on an H100


def scattering(request: PlanRequest, patch: tuple[int, int], elements: float) -> Effort:
    """`patch` is the rows and columns of the main operand that a team writes at once."""
    run = patch[request.seen_by_rows(request.main)] * request.spec.dtype.itemsize
    return Effort(0, 0, 0, rereads=REREADS * elements * (run < SECTOR))

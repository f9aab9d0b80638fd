"""QR with column pivoting."""

from .qr import GEQRF
from .record import Operand, Routine
from .workspace import Region

_MATRIX, _TAU = GEQRF.operands

GEQP3 = Routine(
    name="geqp3",
    summary="QR factorisation with column pivoting: A P = Q R. Each step takes the first remaining "
    "column of largest norm, so R's diagonal falls in magnitude and usually shows the rank. "
    "Q is stored as by geqrf. Unlike in LAPACK, no column can be fixed in advance.",
    sizes="Size(m, n)",
    header="pivoted_qr/geqp3.cuh",
    entry="geqp3",
    operands=(
        _MATRIX,
        Operand(
            "jpvt",
            "out",
            lambda p: (p.n,),
            "n; column j of A P is column jpvt(j) of A, counting from 1",
            element="int",
        ),
        _TAU,
    ),
    flops=GEQRF.flops,
    search_slowdown=3,
    method="pivoted_qr",
    workspace=lambda p: [Region("norms", "data", p.n, 2)],
)

ROUTINES = (GEQP3,)

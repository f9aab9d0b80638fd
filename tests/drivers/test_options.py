"""Each direct driver, over options, types, layouts and crews."""

import pytest

from soldx import Diag, FillMode, Side, TransposeMode
from soldx._drivers import Driver
from soldx._drivers.cholesky import LEFT_LOOKING, RIGHT_LOOKING
from soldx._drivers.crews import Crew
from soldx._drivers.unitary import Blocks

from ..references import REFERENCES
from ..support.running import FULL, ON_GPU, by_columns, run
from .cases import ALONE, CLUSTER, COOPERATIVE, HELD, ONLY, in_memory, routine

UPPER, ADJOINT = FillMode("upper"), TransposeMode("conj_transposed")


CASES = [
    (routine("trsm", "float32", 70, 150) + Side("right") + Diag("unit"), ONLY, False),
    (routine("posv", "float32", 140, 140, 3) + UPPER, LEFT_LOOKING, True),
    (routine("potrf", "complex128", 75), RIGHT_LOOKING, False),
    (routine("getrf_partial_pivot", "float32", 230, 100), in_memory(CLUSTER), False),
    (routine("getrf_partial_pivot", "float32", 70, 140), in_memory(COOPERATIVE), False),
    (routine("getrf_partial_pivot", "float32", 37, 140), HELD._replace(by_halves=False), True),
    (routine("getrf_partial_pivot", "complex128", 400, 35), HELD, False),
    (routine("gesv_partial_pivot", "complex128", 70, 70, 35) + ADJOINT, in_memory(ALONE), False),
    (routine("geqrf", "float32", 300, 70), ALONE, False),
    (routine("geqrf", "float32", 37, 75), COOPERATIVE, False),
    (routine("gelqf", "complex128", 40, 130), CLUSTER, True),
    (routine("ungqr", "float32", 100, 80, 70), Blocks(32), False),
    (routine("unmqr", "float32", 40, 90, 85) + Side("right"), Blocks(128), False),
    (routine("getri", "float32", 140), ONLY, False),
]
if ON_GPU or FULL:
    CASES += [
        (routine("trsm", "complex64", 200, 1) + UPPER + ADJOINT, ONLY, True),
        (routine("posv", "complex128", 100, 100, 70), LEFT_LOOKING, False),
        (routine("potrs", "float64", 131, 131, 40) + UPPER, ONLY, False),
        (routine("gesv_partial_pivot", "float64", 300, 300, 70), in_memory(Crew(1, 256)), True),
        (routine("gesv_partial_pivot", "complex64", 150, 150, 3), HELD, False),
        (routine("getrf_partial_pivot", "float64", 1700, 70), HELD, True),
        (routine("getrf_partial_pivot", "complex128", 3100, 70), HELD, False),
        (
            routine("getrs_partial_pivot", "complex64", 99, 99, 2) + TransposeMode("transposed"),
            ONLY,
            False,
        ),
        (routine("unglq", "complex128", 40, 50, 40), Blocks(32), True),
        (routine("unmlq", "complex128", 50, 33, 35) + ADJOINT, Blocks(32), True),
        (routine("getri", "complex64", 70), ONLY, True),
        (routine("trtri", "float64", 200) + Diag("unit"), ONLY, True),
        (routine("trtri", "float32", 200) + UPPER, ONLY, False),
        (routine("potri", "complex128", 100) + UPPER, ONLY, False),
        (routine("lauum", "complex128", 100), ONLY, True),
        (routine("herk", "complex64", 130, 130, 40) + UPPER + ADJOINT, ONLY, False),
        (routine("syrk", "complex64", 130, 130, 40), ONLY, True),
        (routine("gels", "float32", 70, 150, 2), CLUSTER, False),
        (routine("gels", "complex64", 40, 90, 3) + ADJOINT, ALONE, True),
        (routine("gels", "complex64", 90, 40, 1) + TransposeMode("transposed"), ALONE, False),
    ]


@pytest.mark.parametrize(("solver", "variant", "is_by_columns"), CASES, ids=repr)
@pytest.mark.parametrize("overwrite", [False, True])
def test_routines_and_options(rng, solver, variant, is_by_columns, overwrite):
    spec = solver._spec
    reference = REFERENCES[spec.routine.name]
    inputs = reference.make(spec, rng, 2)
    laid = [by_columns(x) if is_by_columns and x.ndim == 3 else x for x in inputs]
    reference.verify(spec, inputs, run(solver, *laid, plan=Driver(variant), overwrite=overwrite))

"""NumPy's and SciPy's linear algebra for batches of small matrices.

    from soldx import linalg          # in place of: from numpy import linalg

Leading axes are the batch, and they broadcast. Results are arrays of the inputs' kind. Every
function also works inside `soldx.fuse`.

A failure raises `LinAlgError`, which waits for the GPU. With `check=False`, and inside `fuse`,
nothing waits and a failed problem's results are NaN.
"""

from numpy.linalg import LinAlgError

from ._call import adapters as _adapters
from ._linalg.cholesky import cho_factor, cho_solve, cholesky
from ._linalg.conditioning import cond
from ._linalg.determinants import det, slogdet
from ._linalg.eigen import eigh, eigvalsh
from ._linalg.least_squares import lstsq, matrix_rank, pinv
from ._linalg.lu import lu_factor, lu_solve
from ._linalg.qr import qr
from ._linalg.singular import svd, svdvals
from ._linalg.sizes import functions as _paddings  # noqa: F401
from ._linalg.systems import inv, solve
from ._linalg.triangular import solve_triangular
from ._linalg.tridiagonal import eigh_tridiagonal

__all__ = [
    "LinAlgError",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "cond",
    "det",
    "eigh",
    "eigh_tridiagonal",
    "eigvalsh",
    "inv",
    "lstsq",
    "lu_factor",
    "lu_solve",
    "matrix_rank",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
]

_adapters.define_operators()

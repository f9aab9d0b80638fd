"""NumPy's and SciPy's linear algebra for batches of small matrices.

    from soldx import linalg          # in place of: from numpy import linalg

Leading axes are the batch, and they broadcast. Results are arrays of the inputs' kind. Every
function also works inside `soldx.fuse`.

A failure raises `LinAlgError`, which waits for the GPU. With `check=False`, and inside `fuse`,
nothing waits and a failed problem's results are NaN.
"""

from numpy.linalg import LinAlgError

from ._call import adapters as _adapters
from ._linalg.banded import solve_banded, solveh_banded
from ._linalg.block_tridiagonal import solve_block_tridiagonal
from ._linalg.bounded import box_qp, nnls
from ._linalg.cholesky import cho_factor, cho_solve, cholesky
from ._linalg.cholesky_update import cholesky_update
from ._linalg.conditioning import cond
from ._linalg.determinants import det, slogdet
from ._linalg.eigen import eigh, eigvalsh
from ._linalg.least_squares import lstsq, matrix_rank, pinv
from ._linalg.lu import lu_factor, lu_solve
from ._linalg.matrix_functions import expm, fractional_matrix_power, logm, matrix_power, sqrtm
from ._linalg.nonsymmetric import eig, eigvals
from ._linalg.polar import polar
from ._linalg.qr import qr
from ._linalg.schur import hessenberg, schur
from ._linalg.singular import svd, svdvals
from ._linalg.sizes import functions as _paddings  # noqa: F401
from ._linalg.sylvester import solve_continuous_lyapunov, solve_discrete_lyapunov, solve_sylvester
from ._linalg.systems import inv, solve
from ._linalg.triangular import solve_triangular
from ._linalg.tridiagonal import eigh_tridiagonal

__all__ = [
    "LinAlgError",
    "box_qp",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "cholesky_update",
    "cond",
    "det",
    "eig",
    "eigh",
    "eigh_tridiagonal",
    "eigvals",
    "eigvalsh",
    "expm",
    "fractional_matrix_power",
    "hessenberg",
    "inv",
    "logm",
    "lstsq",
    "lu_factor",
    "lu_solve",
    "matrix_power",
    "matrix_rank",
    "nnls",
    "pinv",
    "polar",
    "qr",
    "schur",
    "slogdet",
    "solve",
    "solve_banded",
    "solve_block_tridiagonal",
    "solve_continuous_lyapunov",
    "solve_discrete_lyapunov",
    "solve_sylvester",
    "solve_triangular",
    "solveh_banded",
    "sqrtm",
    "svd",
    "svdvals",
]

_adapters.define_operators()

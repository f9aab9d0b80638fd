"""How each function's problems are padded."""

from collections.abc import Callable, Mapping
from typing import Any

from ..._fuse.binned import Padded
from ..eigen import hermitian_eigen
from ..recipes import Recipe
from . import spectra
from .padding import RULES, Padding, Rule

_Options = Mapping[str, Any]
_Describe = Callable[[Recipe, _Options], Padding]

_SYSTEM, _SQUARE, _ROWS, _WHOLE = Padded("nn", True), Padded("nn"), Padded("n"), Padded()
_QR_RESULTS = {
    "reduced": ("mk", "kn"),
    "complete": ("mm", "mn"),
    "r": ("kn",),
    "raw": ("nm", "k"),
    "economic": ("mn",),
}


def _for(*names: str, is_rectangular: bool = False) -> Callable[[_Describe], _Describe]:
    def register(describe: _Describe) -> _Describe:
        RULES.update(dict.fromkeys(names, Rule(describe, is_rectangular)))
        return describe

    return register


@_for("cholesky", "cho_factor", "inv")
def _of_matrix(recipe: Recipe, options: _Options) -> Padding:
    return Padding((_SYSTEM,), (_SYSTEM,))


@_for("solve", "cho_solve", "solve_triangular")
def _of_system(recipe: Recipe, options: _Options) -> Padding:
    return Padding((_SYSTEM, _ROWS), (_ROWS,))


@_for("det", "slogdet")
def _of_determinant(recipe: Recipe, options: _Options) -> Padding:
    return Padding((_SYSTEM,), (_WHOLE,) * len(recipe.results))


@_for("eigh", "eigvalsh")
def _of_eigenproblem(recipe: Recipe, options: _Options) -> Padding:
    lower, vectors, span, *kind = recipe.options
    if span:
        raise ValueError("problems of different sizes have no common subset. Index the results.")
    results = (_ROWS, _SQUARE)[: 1 + vectors]
    if recipe.core is hermitian_eigen:
        return Padding((_SQUARE,), results, spectra.eigen, spectra.pull_eigen, (lower, vectors))
    own = lower, vectors, *kind
    return Padding((_SQUARE, _SYSTEM), results, spectra.generalised, None, own, has_pullback=False)


@_for("qr", is_rectangular=True)
def _of_qr(recipe: Recipe, options: _Options) -> Padding:
    (mode,) = recipe.options
    results = tuple(map(Padded, _QR_RESULTS[mode]))
    return Padding((Padded("mn"),), results, None, spectra.pull_qr, (mode,))


@_for("svd", "svdvals", is_rectangular=True)
def _of_svd(recipe: Recipe, options: _Options) -> Padding:
    vectors, is_full = len(recipe.results) > 1, bool(options.get("full_matrices"))
    axes = ("k",) if not vectors else ("mm", "k", "nn") if is_full else ("mk", "k", "kn")
    operands, results = (Padded("mn"),), tuple(map(Padded, axes))
    if options.get("hermitian"):
        return Padding(operands, results, spectra.hermitian_svd, None, (vectors,), False)
    return Padding(operands, results, spectra.singular, spectra.pull_singular, (vectors, is_full))


@_for("lstsq", is_rectangular=True)
def _of_least_squares(recipe: Recipe, options: _Options) -> Padding:
    operands, results = (Padded("mn"), Padded("m"), _WHOLE), (_ROWS, _WHOLE, _WHOLE, Padded("k"))
    is_default = recipe.operands[-1].constant is not None
    return Padding(operands, results, spectra.least_squares, spectra.pull_lstsq, (is_default,))

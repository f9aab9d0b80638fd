"""Reverse-mode derivatives of `soldx.linalg`, on PyTorch's tensors and in its conventions.

Each is that of the function as it is computed: an element that is not read has a gradient of 0.
They solve and factor through `soldx.linalg`, so they can be differentiated in turn, and they never
branch on data, so they can be compiled.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import linalg
from .._call.adapters.torch_tensors import no_gradient
from .calls import Call

Tensor = Any
Tensors = Sequence[Tensor]

_UNCHECKED: dict[str, Any] = {"check": False}
_PHASE = "depends on the phase of a complex vector, which is arbitrary"
_COMPLEMENT = "depends on vectors past the first min(m, n), which are arbitrary"


def _diagonal(a: Tensor) -> Tensor:
    return a.diagonal(dim1=-2, dim2=-1)


def _identity(a: Tensor) -> Tensor:
    return torch.eye(a.shape[-1], dtype=a.dtype, device=a.device)


def _triangle(a: Tensor, lower: bool, strict: bool = False) -> Tensor:
    return a.tril(-int(strict)) if lower else a.triu(int(strict))


def _off_diagonal(a: Tensor) -> Tensor:
    return a.tril(-1) + a.triu(1)


def _folded(g: Tensor, lower: bool, hermitian: bool = True) -> Tensor:
    """The gradient of one triangle, from that of the whole matrix that it stands for."""
    mirrored, diagonal = (g.mH, _diagonal(g).real) if hermitian else (g.mT, _diagonal(g))
    return _triangle(g + mirrored, lower, strict=True) + torch.diag_embed(diagonal)


def _ratio(top: Tensor, bottom: Tensor) -> Tensor:
    """With 0 / 0 = 0, so that equal values do no harm to a loss that ignores their vectors."""
    return top / torch.where((bottom == 0) & (top == 0), 1, bottom)


def _gaps(values: Tensor) -> Tensor:
    """Element (i, j) is value j less value i."""
    return values[..., None, :] - values[..., None]


def _unless(call: Call, is_undefined: Tensor, reason: str, g: Tensor) -> Tensor:
    """`g`, where it exists. Elsewhere an error, or NaN if the call may not wait for the device."""
    if not (call.option("check") and type(is_undefined) is torch.Tensor):
        return torch.where(is_undefined[..., None, None], torch.nan, g)
    if is_undefined.any():
        raise RuntimeError(f"{call.name} has no gradient here: the loss {reason}.")
    return g


def _turns(rates: Tensor, *incoming: Tensor) -> Tensor:
    """Whether a loss changes with some vector's phase, given the rate for each, beyond rounding."""
    size = 1 + sum(g.abs().sum((-2, -1)) for g in incoming)
    return rates.abs().sum(-1) > torch.finfo(rates.dtype).eps ** 0.5 * size


def _is_used(g: Tensor) -> Tensor:
    return (g != 0).any(-1).any(-1)


def _divided(a: Tensor, b: Tensor, **options: Any) -> Tensor:
    return linalg.solve_triangular(a, b, **options, **_UNCHECKED)


def _cholesky(call: Call, arrays: Tensors, results: Tensors, incoming: Tensors) -> Tensors:
    upper = call.option("upper")
    l, gl = (x.mH if upper else x for x in (results[0], incoming[0]))
    p = (l.mH @ gl).tril()
    p = p - torch.diag_embed(_diagonal(p)) / 2
    half = _divided(l, p, trans="C", lower=True)
    return [_folded(_divided(l, half.mH, trans="C", lower=True), not upper)]


def _of_system(b: Tensor, x: Tensor, gx: Tensor, adjoint_solve: Callable[[Tensor], Tensor]) -> Any:
    """The gradients of m and b, where m x = b."""
    is_vector = b.ndim == 1
    gb = adjoint_solve(gx[..., None] if is_vector else gx)
    return -gb @ (x[..., None] if is_vector else x).mH, gb[..., 0] if is_vector else gb


def _solve(call: Call, arrays: Tensors, results: Tensors, incoming: Tensors) -> Tensors:
    a, b = arrays
    structure, lower = call.option("assume_a") or "gen", call.option("lower")
    transposed, is_hermitian = call.option("transposed"), structure.startswith(("pos", "her"))

    def adjoint_solve(g: Tensor) -> Tensor:
        if is_hermitian:
            return call.run(a, g, **_UNCHECKED)
        return call.run(a, g.conj(), transposed=not transposed, **_UNCHECKED).conj()

    ga, gb = _of_system(b, results[0], incoming[0], adjoint_solve)
    ga = ga.mT if transposed else ga
    if is_hermitian or structure.startswith("sym"):
        ga = _folded(ga, lower, is_hermitian)
    elif structure.endswith("triangular"):
        ga = _triangle(ga, structure.startswith("lower"))
    elif structure.endswith("diagonal"):
        reach = int(structure == "tridiagonal")
        ga = ga.triu(-reach).tril(reach)
    return [ga, gb]


def _solve_triangular(call: Call, arrays: Tensors, results: Tensors, incoming: Tensors) -> Tensors:
    a, b = arrays
    trans = {0: "N", 1: "T", 2: "C"}.get(call.option("trans"), call.option("trans"))

    def adjoint_solve(g: Tensor) -> Tensor:
        if trans == "T":
            return call.run(a, g.conj(), trans="N", **_UNCHECKED).conj()
        return call.run(a, g, trans="C" if trans == "N" else "N", **_UNCHECKED)

    ga, gb = _of_system(b, results[0], incoming[0], adjoint_solve)
    ga = ga if trans == "N" else ga.mT if trans == "T" else ga.mH
    return [_triangle(ga, call.option("lower"), call.option("unit_diagonal")), gb]


def _inv(call: Call, arrays: Tensors, results: Tensors, incoming: Tensors) -> Tensors:
    return [-results[0].mH @ incoming[0] @ results[0].mH]


def _products_of_others(s: Tensor) -> Tensor:
    return torch.where(_identity(s) == 1, 1, s[..., None, :]).prod(-1)


def _det(call: Call, arrays: Tensors, results: Tensors, incoming: Tensors) -> Tensors:
    """The conjugated cofactors. A singular matrix has them too, and gets them from its SVD."""
    a, det = arrays[0], results[0][..., None, None]
    is_singular, identity = det == 0, _identity(a)
    regular = (det * linalg.inv(torch.where(is_singular, identity, a), **_UNCHECKED)).mH
    u, s, vh = linalg.svd(torch.where(is_singular, a, identity), **_UNCHECKED)
    phase = linalg.det(u @ vh, **_UNCHECKED).conj()[..., None, None]
    singular = phase * (u * _products_of_others(s)[..., None, :]) @ vh
    return [incoming[0][..., None, None] * torch.where(is_singular, singular, regular)]


def _slogdet(call: Call, arrays: Tensors, results: Tensors, incoming: Tensors) -> Tensors:
    g_sign, g = incoming
    if g_sign.is_complex():
        g = torch.complex(g, (g_sign * results[0].conj()).imag)
    return [g[..., None, None] * linalg.inv(arrays[0], **_UNCHECKED).mH]


def _qr(call: Call, arrays: Tensors, results: Tensors, incoming: Tensors) -> Tensors:
    (a,), k = arrays, min(arrays[0].shape[-2:])
    if len(results) == 1:
        results = linalg.qr(a, **_UNCHECKED)
        incoming = torch.zeros_like(results[0]), incoming[0]
    (q, gq), (r, gr) = (
        (results[0][..., :k], incoming[0][..., :k]),
        (
            results[1][..., :k, :k],
            incoming[1][..., :k, :].triu(),
        ),
    )
    # Columns past the k-th are only multiplied by Q's adjoint.
    gq, g_rest = gq + a[..., k:].to(q.dtype) @ gr[..., k:].mH, q @ gr[..., k:]
    m = gr[..., :k] @ r.mH - q.mH @ gq
    m = m.triu(1) + m.triu(1).mH + torch.diag_embed(_diagonal(m).real)
    ga = torch.cat([_divided(r, (gq + q @ m).mH).mH, g_rest], -1)
    if incoming[0].shape[-1] > k:
        ga = _unless(call, _is_used(incoming[0][..., k:]), _COMPLEMENT, ga)
    return [ga]


def _eigh(call: Call, arrays: Tensors, results: Tensors, incoming: Tensors) -> Tensors:
    lower, span = call.option("lower"), call.option("subset_by_index")
    lower = call.option("UPLO") in "Ll" if lower is None else lower
    w, v = results[0], results[-1]
    if span is not None or len(results) == 1:
        w, v = linalg.eigh(
            **dict(zip(call.operands, arrays, strict=True)), lower=lower, **_UNCHECKED
        )
    if span is not None:
        first, end = span[0], span[1] + 1
        incoming = [torch.nn.functional.pad(g, (first, w.shape[-1] - end)) for g in incoming]
        if len(results) == 2:  # a second derivative must meet each vector's phase in one place
            v = torch.cat([v[..., :first], results[1], v[..., end:]], -1)
    gw, gv = incoming if len(incoming) == 2 else (incoming[0], torch.zeros_like(v))
    m, twice_gaps = v.mH @ gv, 2 * _gaps(w)
    inner = [_ratio(_off_diagonal(m - m.mH), twice_gaps) + torch.diag_embed(gw)]
    if len(arrays) == 2:
        weighted = m * w[..., None, :]
        on_diagonal = torch.diag_embed(gw * w + _diagonal(m).real / 2)
        inner.append(-_ratio(_off_diagonal(weighted - weighted.mH), twice_gaps) - on_diagonal)
    found = [_folded(v @ x.to(v.dtype) @ v.mH, lower) for x in inner]
    if v.is_complex() and len(incoming) == 2:
        found = [_unless(call, _turns(_diagonal(m).imag, m), _PHASE, g) for g in found]
    return found


def _svd(call: Call, arrays: Tensors, results: Tensors, incoming: Tensors) -> Tensors:
    hermitian = bool(call.option("hermitian"))
    if len(results) == 1:
        u, _, vh = linalg.svd(arrays[0], False, True, hermitian, **_UNCHECKED)
        ga = (u * incoming[0][..., None, :]) @ vh
    else:
        ga = _with_vectors(call, results, incoming)
    return [_folded(ga, lower=True) if hermitian else ga]


def _with_vectors(call: Call, results: Tensors, incoming: Tensors) -> Tensor:
    s, gs, k = results[1], incoming[1], results[1].shape[-1]
    u, gu, v, gv = (x[..., :k] for x in (results[0], incoming[0], results[2].mH, incoming[2].mH))
    by_column, by_row = s[..., None, :], s[..., None]
    left, right = u.mH @ gu, v.mH @ gv
    turned = _off_diagonal((left - left.mH) * by_column + by_row * (right - right.mH))
    inner = _ratio(_ratio(turned, by_column + by_row), _gaps(s)) + torch.diag_embed(gs)
    if u.is_complex():
        inner = inner + torch.diag_embed(1j * _ratio(_diagonal(left).imag, s))
    ga = u @ inner @ v.mH
    if u.shape[-2] > k:
        ga = ga + _ratio(gu - u @ left, by_column) @ v.mH
    if v.shape[-2] > k:
        ga = ga + u @ _ratio(gv - v @ right, by_column).mH
    if u.is_complex():
        ga = _unless(call, _turns(_diagonal(left + right).imag, left, right), _PHASE, ga)
    for g in incoming[0], incoming[2].mT:
        if g.shape[-1] > k:
            ga = _unless(call, _is_used(g[..., k:]), _COMPLEMENT, ga)
    return ga


_RULES: dict[str, Callable[[Call, Tensors, Tensors, Tensors], Tensors]] = {
    "cholesky": _cholesky,
    "solve": _solve,
    "solve_triangular": _solve_triangular,
    "inv": _inv,
    "det": _det,
    "slogdet": _slogdet,
    "qr": _qr,
    "eigh": _eigh,
    "eigvalsh": _eigh,
    "svd": _svd,
    "svdvals": _svd,
}


def require(call: Call) -> None:
    """Refuses a call that has no gradient."""
    if call.name not in _RULES:
        what = call.name
    elif call.option("mode") in ("raw", "e", "economic"):
        what = f"qr with mode={call.option('mode')!r}"
    elif "b" in call.operands and call.option("type") in (2, 3):
        what = f"{call.name} with type={call.option('type')}"
    else:
        return
    raise no_gradient(what)


def backward(call: Call, arrays: Tensors, results: Tensors, incoming: Tensors) -> list[Tensor]:
    """The gradient of each array, undoing its promotion and broadcasting."""
    require(call)
    found = _RULES[call.name](call, arrays, results, incoming)
    return [
        (g if array.is_complex() else g.real).sum_to_size(array.shape).to(array.dtype)
        if array.requires_grad
        else None
        for array, g in zip(arrays, found, strict=True)
    ]

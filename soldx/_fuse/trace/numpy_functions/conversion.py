"""NumPy's functions that make an array of anything, here of traced values and lists of them."""

from typing import Any

import numpy as np

from ...ir.constants import supported
from ..tracer import Tracer, assigned, is_in_c_order, new_array, node_of
from .creation import full_like
from .registry import as_array, implements


@implements(np.array)
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Any:
    order = order or "K"
    if isinstance(object, Tracer) and object.view:
        dtype = object.dtype if dtype is None else supported(dtype)
        is_kept = dtype == object.dtype and (
            order in "KA" or (order == "C" and object.view.is_packed)
        )
        if copy is False and not is_kept:
            raise ValueError("this may need a copy, which copy=False forbids. Use copy=None.")
        made = object if is_kept and not copy else object.astype(dtype, order, copy=bool(copy))
    elif copy is False:
        raise ValueError("this needs a copy, which copy=False forbids. Use copy=None.")
    elif isinstance(object, Tracer) and dtype is not None and not object.is_python_number:
        made = new_array(object.astype(dtype).node)
    else:
        node = node_of(object) if dtype is None else assigned(object, supported(dtype))
        made = new_array(node, order == "C" or (order == "K" and is_in_c_order(object)))
    return made[(*[None] * (ndmin - made.ndim), ...)] if ndmin > made.ndim else made


@implements(np.asarray, np.asanyarray)
def asarray(
    a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: bool | None = None
) -> Any:
    np.empty(0, device=device)  # checks it
    return array(a, dtype, copy=copy, order=order)


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@implements(np.full)
def full(
    shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", *, device: Any = None
) -> Tracer:
    np.empty(0, device=device)
    filled = full_like(as_array(fill_value), fill_value, dtype, shape=shape)
    return new_array(filled.node, order == "C")


def scalar_of(kind: type[np.generic], value: Any, /) -> Any:
    """np.float32(value) and its kin, which give an array of an array."""
    made = asarray(value, kind)
    return made if made.ndim else made[()]

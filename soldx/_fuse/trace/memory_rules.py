"""What NumPy's functions do about memory, which shows once an array is updated."""

from collections.abc import Callable
from typing import Any

import numpy as np


def _named(names: str) -> frozenset[Callable[..., Any]]:
    return frozenset(
        getattr(module, name)
        for name in names.split()
        for module in (np, np.linalg)
        if hasattr(module, name)
    )


# These may give views of their first argument. Any other function gives new arrays.
MAY_VIEW = _named("""
    array_split astype broadcast_to diag diagonal dsplit expand_dims flip fliplr flipud hsplit imag
    matrix_transpose moveaxis ravel real reshape rollaxis rot90 split squeeze swapaxes transpose
    unstack vsplit
""")
# So may np.einsum, of its one operand.
# These may give a view of each argument.
MAY_VIEW_EACH = _named("atleast_1d atleast_2d atleast_3d broadcast_arrays")
# These never ask a traced value what to do, and their stand-ins see to memory themselves.
CONVERSIONS = _named("array asanyarray asarray ascontiguousarray full")
# These may give back their first argument itself, and their stand-ins do so when they do.
MAY_RETURN_ARGUMENT = _named("diff matrix_power nan_to_num polyder")
# A result of these with no axes is an array, and of any other a scalar.
NEVER_SCALAR = _named("""
    apply_along_axis block copy cov empty_like full_like ones_like pad roll select tensordot
    tile where zeros_like
""")
# Given arrays in C order, and no `order`, these give one.
KEEP_C_ORDER = _named("""
    clip concatenate copy diag dot empty_like full_like hstack mean ones_like outer stack sum tril
    triu vstack where zeros_like
""")

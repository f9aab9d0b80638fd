"""NumPy's functions on traced values, by topic. Importing this registers them all."""

from . import (  # noqa: F401
    choosing,
    contraction,
    conversion,
    creation,
    elementwise,
    joining,
    pairs,
    products,
    reductions,
    repeating,
    sampling,
    shapes,
    special,
    statistics,
)

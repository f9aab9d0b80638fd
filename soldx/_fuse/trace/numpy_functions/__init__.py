"""NumPy's functions on traced values, by topic. Importing this registers them all."""

from . import (  # noqa: F401
    choosing,
    conversion,
    creation,
    elementwise,
    joining,
    pairs,
    products,
    reductions,
    shapes,
)

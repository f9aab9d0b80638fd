"""NumPy's functions on traced values, by topic. Importing this registers them all."""

from . import choosing, creation, elementwise, joining, pairs, products, reductions, shapes

__all__ = [
    "choosing",
    "creation",
    "elementwise",
    "joining",
    "pairs",
    "products",
    "reductions",
    "shapes",
]

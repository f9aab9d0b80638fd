"""Derivatives, as transformations of a graph that is being traced.

`slopes`, `transposes` and `changes` are the rules, and a function of `soldx.linalg` brings its own.
`reverse` and `forward` each walk a graph with them, and `unwinding` takes a loop's passes from the
last back. For a real loss L of a complex z, the gradient is dL/dRe z + i dL/dIm z.
"""

from .marks import constant, kink, standing_for, times

__all__ = ["constant", "kink", "standing_for", "times"]

"""The cases that follow from a routine's record and its reference."""

import itertools
import zlib
from typing import NamedTuple

import numpy as np
from allpairspy import AllPairs

import soldx
from soldx import (
    Arrangement,
    Bandwidth,
    BatchesPerBlock,
    Block,
    BlockDim,
    Function,
    Job,
    Size,
    Thread,
    Vectors,
)
from soldx._options import OPTIONS
from soldx._routines import ROUTINES

from ..references import REFERENCES
from .matrices import DTYPES
from .running import FULL, of_dtype

_OPTION_OF = {field: row.operator for field, row in OPTIONS.items() if not row.position}


class Way(NamedTuple):
    """How to run a problem."""

    name: str
    operators: tuple[soldx.Operator, ...] = ()
    embedded: bool = True
    stated_padding: int = 0  # through LeadingDimension
    run_time_padding: int = 0
    in_global: bool = False


WAYS = (
    Way("batched", embedded=False),
    Way("thread", (Thread(),), run_time_padding=1),
    Way("block", (Block(),), stated_padding=3),
    Way("odd-block", (Block(BlockDim(5, 7, 3), BatchesPerBlock(3)),), run_time_padding=2),
)


def rng_for(*case):
    return np.random.default_rng(zlib.crc32(repr(case).encode()))


def dtypes_of(name):
    kinds = {"real": "f", "complex": "c"}
    return [d for d in DTYPES if np.dtype(d).kind in map(kinds.get, ROUTINES[name].types)]


def _choices(field, options):
    kind = _OPTION_OF[field]
    if kind is Vectors:
        return [Vectors(*counts) for counts in ((0, 0, 0), (3, 4, 2), (0, 37, 0), (5, 0, 1))]
    if kind is Bandwidth and "fill_mode" in options:
        return [Bandwidth(count) for count in (2, 0, 5, 40)]
    if kind is Bandwidth:
        return [Bandwidth(*counts) for counts in ((2, 1), (0, 2), (3, 0), (35, 4))]
    if kind is Job and "jobvt" in options:
        # Each value on each side, with itself and with its neighbour; in the full grid, every pair.
        pairs = itertools.product(enumerate(options["jobu"]), enumerate(options["jobvt"]))
        count = len(options["jobu"])
        return [Job(u, vt) for (i, u), (j, vt) in pairs if FULL or (j - i) % count < 2]
    return [kind(value) for value in options[field]]


def option_axes(name):
    options = ROUTINES[name].options
    return [_choices(field, options) for field in options if field in _OPTION_OF]


def describe(name, size, dtype, *operators):
    return sum(operators, Size(*size) + of_dtype(dtype) + Function(name))


def is_legal(name, size, *operators):
    """Some sizes suit only some options."""
    try:
        describe(name, size, dtypes_of(name)[0], *operators)._complete("a case")
    except soldx.DescriptorError:
        return False
    return True


def distinct_routines():
    """One name for each C++ entry: aliases get a single case each."""
    return list({ROUTINES[name].entry: name for name in reversed(ROUTINES)}.values())[::-1]


def option_cases(name):
    """(descriptor, way): every pair of choices occurs, and in the full grid every combination."""
    matrices = len([o for o in describe_any(name)._spec.every_argument if o.is_matrix])
    orders = itertools.product(("col_major", "row_major"), repeat=min(2, max(1, matrices)))
    axes = [
        REFERENCES[name].sizes,
        dtypes_of(name),
        WAYS,
        [Arrangement(*order) for order in orders],
        *option_axes(name),
    ]
    indices = [range(len(axis)) for axis in axes]
    for row in itertools.product(*indices) if FULL else AllPairs([list(i) for i in indices]):
        size, dtype, way, *operators = (axis[i] for axis, i in zip(axes, row, strict=True))
        if is_legal(name, size, *operators):
            yield describe(name, size, dtype, *operators, *way.operators), way


def describe_any(name):
    """The routine with its defaults, at the first size that suits them."""
    size = next(size for size in REFERENCES[name].schedule_sizes if is_legal(name, size))
    return describe(name, size, dtypes_of(name)[0])

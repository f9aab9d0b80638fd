"""Under RuntimeSize: an operand's extents in C++, where run_time_m and run_time_n are defined."""

from dataclasses import replace

from .._spec import Argument, Spec

# What an extent is, by its values for two trial sizes.
_SHORT, _LONG = 1 << 20, 1 << 21
_FORMULAS = {
    (_SHORT, _LONG): "run_time_m",
    (_LONG, _SHORT): "run_time_n",
    (_SHORT, _SHORT): "{detail}lesser(run_time_m, run_time_n)",
    (_LONG, _LONG): "{detail}greater(run_time_m, run_time_n)",
}


def own_part(spec: Spec, argument: Argument, detail: str = "") -> str:
    """What to write after a view of the bound's size."""
    trials = replace(spec, m=_SHORT, n=_LONG), replace(spec, m=_LONG, n=_SHORT)
    pairs = zip(*((*argument.operand.shape(each), 1, 1)[:2] for each in trials), strict=True)
    extents = (_FORMULAS[pair] if pair[0] >= _SHORT else str(pair[0]) for pair in pairs)
    return f".block(0, 0, {', '.join(extents)})".format(detail=detail)

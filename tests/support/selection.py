"""The run-time values that the grid gives a routine, where its Range needs some."""


def selection(spec):
    """Part of the spectrum of a matrix with entries near 1. No other problem needs a value."""
    return {
        "all": {},
        "value": {"vl": 0.25, "vu": 1.5},
        "index": {"il": 1 + spec.m // 4, "iu": (spec.m + 1) // 2},
    }[spec.range]

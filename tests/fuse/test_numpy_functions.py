"""Each of NumPy's functions that is traced gives what it gives on arrays, or is refused."""

import inspect
import operator
import random
import re

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from soldx._fuse.trace.tracer import FUNCTIONS
from tests.support.running import FULL

from . import differential as d
from .numpy_calls import METHODS, SIGNATURES, arguments, calls, varied

# What NumPy takes and a fused function does not.
LIMITS = re.compile(
    r"""cannot\ compute\ in\ float16
    | (less|less_equal|maximum|minimum|max|min)\ of\ complex
    | np.cross\ needs\ vectors\ of\ length\ 3
    | a\ variance\ in\ (bool|int16)
    | Python\ integer\ -?\d+\ out\ of\ bounds  # which NumPy wraps round in a few functions
    | initial\ is\ (float|complex)
    | give\ ddof\ or\ correction
    | index\ [-\d\[\]\s]+\ is\ out\ of\ bounds  # which NumPy overlooks if the result is empty
    | Take\ their\ \.real | needs\ real\ points  # where NumPy drops an imaginary part
    | quantiles\ are\ traced | np.gradient\ needs\ numbers
    | may\ or\ may\ not\ share\ memory  # after order="F"
    | must\ be\ non-negative  # which np.tile overlooks for an empty array
    | nothing\ to\ take  # the same
    | a\ scalar\ cannot\ be\ updated  # where NumPy makes an array of a Python number
    | destination\ is\ read-only  # a view of a constant, or a broadcast
    | multiple\ values\ for\ argument\ 'out'  # NumPy's x.all has a dtype before it
    """,
    re.VERBOSE,
)
# NumPy keeps a call whose first argument is a constant, and then meets the traced ones.
OF_A_CONSTANT = re.compile("a traced value|an array element with a sequence")
# What NumPy refuses though it has one meaning, such as a function's keyword given to its method.
LENIENT = re.compile(
    r"""unexpected\ keyword | required\ positional | return\ arrays\ must\ be | has\ no\ attribute
    | ufunc\ 'positive' | Unable\ to\ avoid\ copy | not\ enough\ values\ to\ unpack
    | multiple\ values | only\ takes\ `out`\ or\ `dtype` | ufunc\ 'divide' | is\ forbidden
    | positional\ arguments\ but | output\ array\ is\ not\ acceptable
    | dtype\ must\ be\ inexact | into\ shape\ \(.*newaxis | from\ dtype\('int64'\)\ to\ dtype\('u
    """,
    re.VERBOSE,
)
# In these the sign of a zero depends on NumPy's build, or on the order of its terms.
ANY_ZERO = {
    *("dot", "inner", "cumsum", "max", "amax", "min", "amin", "sort", "clip", "einsum", "cov"),
    *("tensordot", "linalg.tensordot", "linalg.multi_dot", "nanmax", "nanmin", "median", "pad"),
    *("ptp", "convolve", "correlate", "corrcoef", "interp", "linspace", "quantile", "percentile"),
    "linalg.matrix_power",
}
MINUS_ZERO_START = re.compile(r"sum\(.*initial=-0\.0")
# NumPy sums these in another order, or by the BLAS, which takes 0 * Inf for 0.
TAME = {"dot", "inner", "einsum", "tensordot", "linalg.tensordot", "linalg.multi_dot"}
VARIADIC = {"einsum", "meshgrid", "gradient", "apply_along_axis", "pad", "nansum", "nanprod"}


def faults(names, cases, given_arguments, **options):
    signed_zeros = ANY_ZERO.isdisjoint(names) and not any(map(MINUS_ZERO_START.search, cases))
    wrong, refused = d.differences(cases, given_arguments, signed_zeros=signed_zeros, **options)

    def is_limit(case, error):
        if isinstance(error, d.FailedProblemError):
            # NumPy wraps a Python number round, leaves the result undefined, or reads no index.
            is_unread = "take" in case and not given_arguments["x"].size
            return is_unread or re.search(r"np\.(where|concatenate|full|full_like)\(", case)
        is_constant = "np.full(x.shape, 2" in case or (
            "(n" in case and type(given_arguments["n"]) is bool
        )
        return (is_constant and OF_A_CONSTANT.search(str(error))) or LIMITS.search(str(error))

    return {case: fault for case, fault in wrong.items() if not LENIENT.search(fault)} | {
        case: error for case, error in refused.items() if not is_limit(case, error)
    }


def takes_singular_values(case):
    """A routine cannot be interpreted, and fails for NaN. test_unedited.py has these."""
    return "norm(" in case and "vector" not in case and re.search(r"[ =](-?2|'nuc')[,)]", case)


def original(name):
    return operator.attrgetter(name)(np)


@pytest.mark.host
def test_every_traced_function_and_keyword_is_tried():
    assert {f.__name__ for f in FUNCTIONS.keys() - set(map(original, SIGNATURES))} == set()
    for name, (required, optional, _) in SIGNATURES.items():
        parameters = list(inspect.signature(FUNCTIONS[original(name)]).parameters)
        is_variadic = name in VARIADIC or name.endswith("_from")
        assert is_variadic or set(parameters[len(required) :]) <= set(optional), name
    assert all(hasattr(np.ndarray, name) and name in SIGNATURES for name in METHODS)


@pytest.mark.host
@pytest.mark.parametrize("name", SIGNATURES)
@settings(max_examples=100 if FULL else 6, phases=[Phase.generate])  # a case is small already
@given(data=st.data())
def test_a_trace_means_what_numpy_does(name, data):
    given_arguments = data.draw(arguments(SIGNATURES[name].least_axes))
    if name in TAME and {given_arguments[n].dtype.kind for n in "xy"} & set("fc"):
        given_arguments |= {n: given_arguments[n][:2] for n in "xyim"}
    chance = random.Random(f"{name} {data.draw(st.integers(0, 2**16))} {given_arguments}")
    cases = sorted({varied(name, chance) for _ in range(6)})
    cases = [case for case in cases if not takes_singular_values(case)]
    assert faults([name], cases, given_arguments, compiled=False) == {}


def compiled_samples():
    teams = [1, 32, 4, 128]
    dtypes = d.DTYPES if FULL else [np.dtype(name) for name in ("f4", "u1", "c16")]
    return [(dtype.name, teams[seed % 4], seed) for seed, dtype in enumerate(dtypes)]


@pytest.mark.parametrize(("dtype", "team", "seed"), compiled_samples())
def test_a_kernel_gives_what_numpy_does(dtype, team, seed):
    chance = random.Random(seed)
    shape = chance.choice([(3, 3), (2, 3, 4), (4, 3), (5, 1, 2)])
    given_arguments = {
        "x": d.sample(dtype, shape, seed),
        "y": d.sample(chance.choice([dtype, *d.DTYPES[::3]]), shape, seed + 1),
        "i": d.sample(bool, (2,), seed).astype("i4") * (min(shape) > 1),
        "m": d.sample(bool, shape, seed + 2),
        "n": chance.choice([3, 2.5, True, 0]),
    }
    for names in SIGNATURES.keys() & ANY_ZERO, SIGNATURES.keys() - ANY_ZERO:
        cases = [calls(name, chance) for name in sorted(names) if FULL or chance.random() < 0.35]
        cases = [case for case in cases if not takes_singular_values(case)]
        assert faults(names, cases, given_arguments, team=team) == {}


def test_small_integers_rare_indices_and_masks_of_constants():
    x = np.array([[100, 7, 255, 0, 5]], np.uint8)
    cases = """
        np.dot(x, 3); np.dot(n, x); np.dot(2, np.stack([x, x])[None]); np.inner(x, 3)
        np.take_along_axis(x, np.array([-1, 0]), 0); np.split(x, [3, 1]); np.take(x, [True, False])
        np.clip(x, 0, 256); np.clip(x, 0, n); np.clip(x, -n, 6); np.stack([x[0], 300])
        np.sum(np.arange(5), where=x > 6); np.max(np.arange(5), where=x < 6, initial=-1)
    """
    d.compare(re.split(r"\s*[;\n]\s*", cases.strip()), {"x": x, "n": 256})


@pytest.mark.parametrize("team", [1, 32])
def test_ties_nan_and_zeros_along_an_axis_that_lanes_share(team):
    x = d.sample("f4", (2, 70))
    x[0] = -0.0
    cases = ["x.argmax(1)", "x.argmin(1)", "x.argmax()", "np.argsort(x, stable=True)", "x.sum(1)"]
    cases += ["x[0] @ abs(x[1])", "x @ abs(x.T)", "x.mean()", "x[:, :1].sum(1)"]
    d.compare(cases, {"x": x}, team=team, signed_zeros=True)


@pytest.mark.host
@pytest.mark.parametrize("dtype", ["?", "i1", "f8", "c8"])
def test_a_long_running_sum_goes_by_blocks(dtype):
    cases = ["x.cumsum()", "x.cumsum(1)", "x.T.cumsum(0, x.dtype)", "np.cumsum(x[0, :576])"]
    cases += ["np.cumprod(np.where(x.real > 0, 1, -1).T, 0)"]
    d.compare(cases, {"x": d.sample(dtype, (2, 600))}, compiled=False)

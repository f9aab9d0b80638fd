"""What the one call gives to descriptors, fused functions and linalg alike."""

import pickle
import pickletools
import threading

import numpy as np
import pytest

import soldx
from soldx import Function, Pointers, Precision, Size, linalg
from soldx._call import status
from soldx._plan.launches import Address, KernelText, Launch, Scratch, pack_scratch

from ..support.running import BACKEND, ON_GPU, fetched, placed

DEVICE = 0 if ON_GPU else -1
POSV = Size(3) + Precision("f64") + Function("posv")
SOLVERS = {
    "descriptor": lambda a, b: POSV(a, b).b,
    "fused": soldx.fuse(lambda a, b: linalg.solve(a, b)),
    "linalg": linalg.solve,
}


def address_of(array):
    return array.data.ptr if ON_GPU else array.ctypes.data


@pytest.fixture
def systems(rng):
    a = rng.standard_normal((5, 3, 3))
    a, b = a @ a.mT + np.eye(3), rng.standard_normal((5, 3))
    return a, b, np.linalg.solve(a, b[..., None])[..., 0]


@pytest.mark.parametrize("name", SOLVERS)
def test_pointers_with_any_strides(name, systems):
    a, b, x = systems
    vectors = Pointers([placed(each) for each in b])
    alike = [placed(each) for each in a]
    padded = [placed(np.repeat(each, at + 1, axis=1))[:, :: at + 1] for at, each in enumerate(a)]
    table = placed(np.array([address_of(each) for each in alike]))
    for matrices in Pointers(alike), Pointers(padded), Pointers(table, shape=(3, 3), dtype="f8"):
        np.testing.assert_allclose(fetched(SOLVERS[name](matrices, vectors)), x)
    with pytest.raises(ValueError, match=r"one problem|shape"):
        SOLVERS[name](Pointers([placed(each) for each in b[:3]]), placed(b[:3]))


def test_a_fused_function_writes_to_pointers_of_any_rank(rng):
    x = rng.standard_normal((4, 2, 3, 2))
    given = Pointers([placed(x[0].T.copy()).T, *map(placed, x[1:])])
    out = Pointers([placed(np.zeros((3, 2))) for _ in x])
    assert soldx.fuse(lambda x: x.sum(0))(given, out=out, backend=BACKEND) is out
    np.testing.assert_allclose([fetched(each) for each in out], x.sum(1))
    with pytest.raises(ValueError, match="overlap"):
        soldx.fuse(lambda x: x.sum(0))(given, out=Pointers([out[0]] * 4))
    with pytest.raises(TypeError, match="shared"):
        soldx.fuse(shared="y")(lambda x, y: x + y)(given, given)


@pytest.mark.parametrize("name", ["descriptor", "fused"])
def test_threads_that_call_at_once_keep_their_own_arguments(name, systems):
    a, b, x = systems
    found = {}

    def solve(scale):
        found[scale] = [fetched(SOLVERS[name](placed(a), placed(scale * b))) for _ in range(20)]

    threads = [threading.Thread(target=solve, args=(scale,)) for scale in range(1, 5)]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, threads))
    for scale in range(1, 5):
        np.testing.assert_allclose(found[scale], [scale * x] * 20)


@pytest.mark.host
def test_new_pickles_name_only_public_things(systems):
    a, b, _ = systems
    result = POSV(a, b, backend="cpu")
    for value in POSV, result, Pointers(list(a)), linalg.solve:
        words = [str(argument) for _, argument, _ in pickletools.genops(pickle.dumps(value))]
        assert {word for word in words if word.startswith("soldx")} <= {"soldx", "soldx.linalg"}
    assert isinstance(copy := pickle.loads(pickle.dumps(result)), soldx.Result)
    assert copy._fields == result._fields and (copy.b == result.b).all()


@pytest.mark.host
def test_a_function_that_fits_is_one_launch_with_no_scratch(systems):
    assert str(SOLVERS["fused"].plan(*systems[:2])).startswith("1 launch(es), 0 bytes of scratch")


@pytest.mark.host
def test_scratch_is_shared_only_by_buffers_whose_lives_are_apart(rng):
    buffers = [Scratch(str(at), int(size)) for at, size in enumerate(rng.integers(1, 2000, 30))]
    used = [buffers[at : at + rng.integers(1, 5)] for at in range(30)]
    kernel = KernelText("", "")
    offsets, size = pack_scratch(
        [Launch(kernel, (1, 1, 1), 1, 0, tuple(map(Address, each))) for each in used]
    )
    assert size < sum(buffer.bytes for buffer in buffers) / 2
    for at in range(30):
        live = {x for each in used[: at + 1] for x in each} & {x for e in used[at:] for x in e}
        spans = sorted((offsets[buffer], offsets[buffer] + buffer.bytes) for buffer in live)
        assert all(a[1] <= b[0] for a, b in zip(spans, [*spans[1:], (size,)], strict=True))


@pytest.mark.parametrize("count", [1, 8, 21, 200_003])
def test_the_search_for_a_failure_sees_every_byte_and_no_more(count):
    for at in 0, count // 2, count - 1, count:
        flags, answer = np.zeros(count + 1, np.uint8), placed(np.zeros(1, np.int32))
        flags[at] = 1
        flags = placed(flags)
        status.search(DEVICE)([address_of(flags), count, address_of(answer)])
        assert fetched(answer) == (at < count)

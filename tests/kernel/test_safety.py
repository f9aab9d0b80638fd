"""What a user's Kernel may be named, be given and keep."""

import copy
import pickle
import re

import numpy as np
import pytest

from soldx import Block, Function, Kernel, Precision, Size, Thread
from soldx._backends import cpu, nvrtc
from soldx._codegen.names import check_identifier
from soldx._kernel import arguments
from soldx._system.templates import read

from ..support.running import BACKEND, FULL

CHOLESKY = Size(2) + Precision("f64") + Function("potrf")


def is_free(name):
    try:
        check_identifier(name, "it")
    except ValueError:
        return False
    return True


def words(text):
    return sorted(set(re.findall(r"\b[A-Za-z_]\w*", re.sub(r"//.*", "", text))))


STAND_IN = words("".join(read(f"cpu/{part}.h") for part in ("interface", "cuda", "math", "entry")))


@pytest.mark.parametrize("name", STAND_IN if FULL else ["Call", "argument", "current"])
def test_a_kernel_with_a_name_of_ours_works_or_is_refused(name):
    text = f'extern "C" __global__ void {name}(int* given) {{ *given = 7; }}'
    if not is_free(name):
        with pytest.raises(ValueError, match=f"'{name}', which belongs to"):
            Kernel(text, name)
        return
    x = np.zeros(1, np.int32)
    Kernel(text, name)(1, 1, (x,), backend=BACKEND)
    assert x == 7


def test_any_free_name_may_be_a_global_or_a_macro():
    used = {"run", "given", "own", "x", "sum", "defined", "define", "undef", "ifdef", "pragma"}
    names = [name for name in STAND_IN if is_free(name) and name not in used]
    text = "".join(f"namespace {name} {{}}\n#define {name} ]\n" for name in names)
    text += """__device__ int sum(dim3 blockDim) { return blockDim.x; }
    __global__ void run(int* given) {
      extern __shared__ int own[];
      own[threadIdx.x] = sum(blockDim);
      __syncthreads();
      *given = own[1];
    }"""
    x = np.zeros(1, np.int32)
    Kernel(text, "run")(1, 3, (x,), shared_mem=12, backend=BACKEND)
    assert x == 3


@pytest.mark.parametrize(
    "name",
    [
        "lda",
        "execute",
        "sm",
        "block_dim",
        "a_data_type",
        "get_shared_memory_size",
        "_Self",
        "main",
        "requires",
        "NULL",
        "assert",
        "SOLDX_IO",
        "float2",
        "size_t",
        "sqrtf",
        "min",
    ],
)
def test_a_struct_that_could_not_compile_is_refused(name):
    with pytest.raises(ValueError, match=f"'{name}'.*Choose another"):
        (CHOLESKY + Block()).source(name)


@pytest.mark.host
@pytest.mark.parametrize("execution", [Block(), Thread()] if FULL else [Block()])
def test_every_word_of_a_struct_names_it_or_is_refused(execution):
    solver, texts = CHOLESKY + execution, {}
    for name in words(solver.source("S").partition("\nstruct S {")[2]):
        try:
            texts[name] = solver.source(name)
        except ValueError:
            continue
    assert {"a", "info", "problem", "detail"} <= set(texts)
    # The guards leave one copy of what the texts share.
    calls = "".join(f"{name}::execute(p, q);" for name in texts)
    text = "\n".join([*texts.values(), f"__global__ void run(double* p, int* q) {{ {calls} }}"])
    assert len(cpu.Program(text, "run").parameters) == 2


WRITE = "__global__ void run(double* x, const double* y, int n) { if (n >= 0) x[n] = y[0] + 1; }"


def test_a_kernel_pickles_and_copies_after_it_has_run():
    kernel, x = Kernel(WRITE, "run", {"S": CHOLESKY + Thread()}), np.zeros(3)
    kernel(1, 1, (x, x, 0), backend=BACKEND)
    pickle.loads(pickle.dumps(kernel))(1, 1, (x, x, 1), backend=BACKEND)
    copy.deepcopy(kernel)(1, 1, (x, x[1:], 2), backend=BACKEND)
    assert x.tolist() == [1, 2, 3]


def test_read_only_memory_is_read_and_never_written(tmp_path):
    kernel, held = Kernel(WRITE, "run"), np.arange(3.0).tobytes()
    (tmp_path / "file").write_bytes(held)
    mapped, x = np.memmap(tmp_path / "file", float, "r"), np.zeros(2)
    for frozen in np.frombuffer(held), mapped, np.frombuffer(held)[::-1][2:]:
        with pytest.raises(ValueError, match="writes to argument 0, which is read-only"):
            kernel(1, 1, (frozen, x, 0), backend=BACKEND)
        kernel(1, 1, (frozen, x, -1), backend=BACKEND)
    assert np.frombuffer(held).tolist() == mapped.tolist() == [0, 1, 2]
    kernel(1, 1, (x, mapped[::-1], 1), backend=BACKEND)
    assert x.tolist() == [0, 3]


@pytest.mark.host
def test_a_cast_does_not_get_past_the_guard_and_a_view_stays_a_view():
    text = "__global__ void run(double* x, const double* y) { *x = 5; x[1] = *y; *(double*)y = 5; }"
    kernel, held, x = Kernel(text, "run"), bytes(8), np.zeros(2)
    with pytest.raises(ValueError, match="argument 1, which is read-only"):
        kernel(1, 1, (x, np.frombuffer(held)), backend="cpu")
    assert not any(held)
    x[:] = 0
    kernel(1, 1, (x, np.broadcast_to(x, (3, 2))), backend="cpu")
    assert x.tolist() == [5, 5]


TYPED = """struct Three { float x, y, z; };
__global__ void run(int* p, float f, double d, int i, long long l, bool b, Three t) { *p = i; }"""
THREE = np.zeros((), "f4,f4,f4")[()]


@pytest.mark.parametrize(
    ("position", "value", "error", "message"),
    [
        (1, 1.0, TypeError, "argument 1 .* 4 bytes, but got float64"),
        (2, 1, TypeError, "argument 2 .* floating-point number of 8 bytes, but got int64"),
        (3, np.float32(1), TypeError, "argument 3 .* integer of 4 bytes, but got float32"),
        (3, 2**32 + 1, OverflowError, "argument 3 .* cannot hold 4294967297"),
        (4, np.int32(1), TypeError, "argument 4 .* 8 bytes, but got int32"),
        (4, 2**64, OverflowError, "does not fit in 8 bytes"),
        (6, np.zeros(3, "f4"), TypeError, "argument 6 .* 12 bytes, but got an array"),
    ],
)
def test_an_argument_that_would_be_misread_is_refused(position, value, error, message):
    kernel, x = Kernel(TYPED, "run"), np.zeros(1, np.int32)
    given = [x, np.float32(1), 1.0, -5, 2**40, True, THREE]
    kernel(1, 1, given, backend=BACKEND)
    assert x == -5
    given[position] = value
    with pytest.raises(error, match=message):
        kernel(1, 1, given, backend=BACKEND)


@pytest.mark.host
@pytest.mark.parametrize("target", ["sm_90", "sm_100"])
def test_the_parameters_of_a_gpu_kernel_are_known(target):
    pytest.importorskip("cupy_backends")
    found = nvrtc.parameters(nvrtc.compile_kernel(TYPED, "run", target))
    assert found == (("w", 8), ("f", 4), ("f", 8), ("i", 4), ("w", 8), ("i", 1), ("b", 12))
    values = [4096, np.float32(1), np.float64(1), np.int64(-5), np.int64(1), np.True_, THREE]
    arguments.check("run", found, values)
    with pytest.raises(TypeError, match="argument 1"):
        arguments.check("run", found, [4096, np.float64(1), *values[2:]])
    assert nvrtc.parameters(nvrtc.compile_kernel("__global__ void no() {}", "no", target)) == ()


@pytest.mark.parametrize("declared", ["__device__ int calls; %s {", "%s { static int calls = 0;"])
def test_a_variable_keeps_its_value_however_long_the_kernel_runs(declared, monkeypatch):
    monkeypatch.setattr(cpu, "_FIBRES_WORTH_OPTIMISING", 2)
    kernel = Kernel(declared % "__global__ void run(int* x)" + " *x = ++calls; }", "run")
    x = np.zeros(3, np.int32)
    for i in range(3):
        kernel(1, 1, (x[i:],), backend=BACKEND)
    assert np.diff(x).tolist() == [1, 1]

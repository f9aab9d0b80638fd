"""GPUs other than the H100, as far as compiling shows."""

import dataclasses

import numpy as np
import pytest

from soldx import (
    SM,
    BackendError,
    Block,
    BlocksPerCluster,
    Cluster,
    DescriptorError,
    Function,
    Kernel,
    Precision,
    Size,
)
from soldx._architectures import ARCHITECTURES
from soldx._backends import cuda, nvrtc
from soldx._plan.embedding import Embedding

from ..support.running import FULL

pytest.importorskip("cupy_backends")

FILL = "__global__ void fill(int* x) { x[threadIdx.x] = __CUDA_ARCH__; }"


@pytest.mark.host
@pytest.mark.parametrize("code", ARCHITECTURES if FULL else [860, 900, 1200])
def test_text_for_any_gpu_uses_fp64_tensor_cores_only_where_they_are_fast(code):
    if code // 10 not in nvrtc._known():
        pytest.skip("this NVRTC does not know it")
    gemm = Size(64, 64, 64) + Precision("f32") + Function("gemm") + Block()
    text = gemm.source("S") + "__global__ void run(float* a) { S::execute(1, a, a, 0, a + 4096); }"
    ptx = nvrtc.compile_kernel(text, "run", f"compute_{code // 10}").code
    assert (b"mma.sync" in ptx) == ARCHITECTURES[code].fast_fp64


@pytest.mark.host
def test_a_plan_for_tensor_cores_is_right_without_them(rng):
    qr = Size(300, 64) + Precision("f64") + Function("geqrf") + Block()
    text = qr.source("S")
    assert "BlockedQr<" in text.partition("using _Schedule")[2]
    assert "has_tensor_cores = true" in text
    text = text.replace("has_tensor_cores = true", "has_tensor_cores = false")
    kernel = Kernel(text + "__global__ void run(double* a, double* t) { S::execute(a, t); }", "run")
    a = np.asfortranarray(rng.random((300, 64)))
    expected = np.linalg.qr(a, "r")
    kernel(1, qr.block_dim, (a, np.zeros(64)), backend="cpu")
    np.testing.assert_allclose(np.triu(a[:64]), expected, atol=1e-13)


@pytest.mark.host
def test_an_architecture_that_nvrtc_does_not_know(monkeypatch):
    monkeypatch.setattr(nvrtc, "_known", lambda: [75, 80, 90])
    assert nvrtc.target_to_run_on("sm_90") == "sm_90"
    assert nvrtc.target_to_run_on("sm_120") == "compute_90"
    assert b".target sm_90" in nvrtc.compile_kernel(FILL, "fill", "compute_90").code
    with pytest.raises(BackendError, match=r"cannot compile for sm_120\. Upgrade it"):
        Kernel(FILL, "fill").resources(1200)
    with pytest.raises(BackendError, match=r"sm_70\. This GPU is too old"):
        nvrtc.compile_kernel(FILL, "fill", nvrtc.target_to_run_on("sm_70"))


@pytest.mark.gpu
def test_a_gpu_that_nvrtc_does_not_know_runs_from_ptx(monkeypatch):
    monkeypatch.setattr(nvrtc, "_known", lambda: [75])
    x = np.zeros(2, np.int32)
    Kernel(FILL, "fill")(1, 2, (x,), backend="cuda")
    assert x.tolist() == [750, 750]


@pytest.mark.host
def test_clusters_above_eight_blocks_are_promised_only_for_data_centre_gpus():
    potrf = Size(128) + Function("potrf") + Cluster()
    wide = potrf + BlocksPerCluster(9)
    assert [sm for sm in (900, 1000, 1100, 1200, 1210) if wide.is_supported(sm)] == [900, 1000]
    assert (potrf + BlocksPerCluster(8)).is_supported(1200)
    with pytest.raises(DescriptorError, match="at most 8 blocks, not 9"):
        (wide + SM(1200)).source("S")
    present = dataclasses.replace(ARCHITECTURES[1200], gpu="one that is present")
    assert Embedding(wide._complete("a test"), present).is_supported


@pytest.mark.gpu
def test_the_device_refuses_a_cluster_that_is_too_large():
    if not cuda.architecture(cuda.current_device()).has_clusters:
        pytest.skip("this GPU has no clusters")
    with pytest.raises(DescriptorError, match="clusters of 24 blocks"):
        cuda.load("__global__ void idle() {}", "idle", 24).launch((24, 1, 1), (32, 1, 1), 0, 0)

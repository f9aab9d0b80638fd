import os
import tempfile

# Idle BLAS threads spin, on cores that the other test processes need. NumPy reads this on import.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Otherwise the first process to use JAX takes most of the GPU's memory from the others.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import hypothesis
import numpy as np
import pytest

pytest.register_assert_rewrite("tests.support", "tests.references")

import soldx.linalg  # noqa: E402, F401 (as soldx.fuse does, for tests that trace without it)
from soldx._backends import cpu  # noqa: E402

from .support.running import BACKEND, ON_GPU  # noqa: E402

# Seeded, and with no deadline, since an example may compile a kernel.
hypothesis.settings.register_profile(
    "soldx",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("soldx")


def pytest_configure(config):
    # A developer's own tuning results would change the plans under test, from collection on.
    empty = tempfile.TemporaryDirectory(prefix="soldx-tuning-")
    config.add_cleanup(empty.cleanup)
    os.environ["SOLDX_TUNING_DIR"] = empty.name
    if ON_GPU and os.environ.get("SOLDX_TEST_EXACT_BUFFERS"):
        import cupy

        cupy.cuda.set_allocator(None)  # a pool would hide overruns from compute-sanitizer


def pytest_report_header():
    return f"soldx backend: {BACKEND}"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not ON_GPU:
        pytest.skip("needs a GPU")


@pytest.fixture
def rng():
    return np.random.default_rng(2026)


@pytest.fixture
def optimised(monkeypatch):
    """For a test with few threads but much arithmetic, which repays a slower build."""
    monkeypatch.setattr(cpu, "_FIBRES_WORTH_OPTIMISING", 0)

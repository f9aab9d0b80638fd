"""Fixtures for tests of the tuner and the command."""

import zlib
from dataclasses import replace

import pytest

from soldx._architectures import ARCHITECTURES
from soldx._call.runner import program_of
from soldx._descriptor import launch_traits
from soldx._plan.memo import forget
from soldx._tuning import winners
from soldx._tuning.bench import Emulator
from soldx._tuning.trial import Trial


def forget_kernels():
    """Those of other tests would go unrecorded, and stand-ins must not reach other tests."""
    forget()
    launch_traits._behind_source.clear()
    program_of.cache_clear()


@pytest.fixture(autouse=True)
def results(tmp_path, monkeypatch):
    """An empty folder for tuning results."""
    monkeypatch.setenv("SOLDX_TUNING_DIR", str(tmp_path / "tuning"))
    forget_kernels()
    yield tmp_path / "tuning"
    forget_kernels()


class MockGpu(Emulator):
    """Compiles and runs nothing. A plan's time is a hash of its label and of the GPU's name."""

    def __init__(self, architecture):
        super().__init__(architecture)
        self.architecture, self.timed, self.spills = architecture, [], lambda label: 0

    def build(self, launches):
        return self.spills(launches[0].label)

    def nanoseconds(self, plan):
        self.timed.append(plan)
        return 1 + zlib.crc32(f"{plan.label} {self.architecture.gpu}".encode()) % 9973


@pytest.fixture
def install_gpu(monkeypatch):
    def install(name="Mock A", sm=900):
        gpu = MockGpu(replace(ARCHITECTURES[sm], gpu=name))
        monkeypatch.setattr(winners, "bench_for", lambda *_: gpu)
        monkeypatch.setattr(Trial, "__init__", lambda *_: None)
        monkeypatch.setattr(Trial, "nanoseconds", lambda _, plan: gpu.nanoseconds(plan))
        return gpu

    return install

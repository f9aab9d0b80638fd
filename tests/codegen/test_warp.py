"""The example for NVIDIA Warp."""

import importlib.util
import re
import sys

import pytest

from soldx._system.templates import read

from .test_other_builds import EXAMPLES


@pytest.fixture(scope="module")
def wp(tmp_path_factory):
    warp = pytest.importorskip("warp")
    warp.config.kernel_cache_dir = str(tmp_path_factory.mktemp("warp"))
    return warp


@pytest.fixture(scope="module")
def example(wp):
    """Warp finds a kernel's module by its name."""
    spec = importlib.util.spec_from_file_location("warp_kernel", EXAMPLES / "gpu/warp_kernel.py")
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    yield module
    del sys.modules[spec.name]


@pytest.mark.host
def test_it_builds_for_a_gpu(wp, example, tmp_path):
    (binary,) = wp.compile_aot_module(example, arch=90, module_dir=tmp_path, use_ptx=False)
    assert b"displace" in binary.read_bytes()


@pytest.mark.gpu
def test_it_runs_on_a_gpu(example, capsys):
    example.main()
    assert "differ from" in capsys.readouterr().out


@pytest.mark.host
def test_it_runs_on_warps_cpu_device_with_the_emulators_built_ins(wp, example, capsys):
    """Warp has some of the same names, so ours are changed, or go in a namespace."""
    keywords = re.sub(r"\b(memcpy|memset)\b", r"unused_\1", read("cpu/cuda.h"))
    built_ins = read("cpu/interface.h") + keywords.replace("name##4", "name##4_unused")
    built_ins += f"namespace soldx::detail {{\n{read('cpu/math.h')}}}\n"
    options = wp.ModuleBuildOptions(
        extra_cuda_preamble=example.TEXT, extra_cpu_preamble=built_ins + example.TEXT
    )
    wp.set_module_options({"extra_build_options": options}, example)
    example.main("cpu")
    assert "differ from" in capsys.readouterr().out

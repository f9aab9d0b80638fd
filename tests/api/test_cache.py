import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from soldx import Function, Size, _cache
from soldx._call import launcher
from soldx._codegen import render

pytestmark = pytest.mark.host


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SOLDX_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


class Compiler:
    builds = 0

    def fetch(self, source="text", toolchain=("v1",)):
        def build():
            self.builds += 1
            return _cache.Binary(source.encode() * 1000, "log", "symbol")

        found = _cache.fetch("kernel", source, toolchain, build)
        assert (found.code, found.log, found.symbol) == (source.encode() * 1000, "log", "symbol")


def test_the_key_covers_source_and_toolchain(folder):
    compiler = Compiler()
    for arguments in (), (), ("other",), ("text", ["v2"]), ("other",):
        compiler.fetch(*arguments)
    assert compiler.builds == 3
    assert sorted(p.read_text() for p in folder.glob("*/source.cu")) == ["other", "text", "text"]
    assert folder.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("file", ["binary", "facts.json"])
@pytest.mark.parametrize(
    "damage", [lambda p: p.unlink(), lambda p: p.write_bytes(p.read_bytes()[:9])]
)
def test_a_damaged_entry_is_rebuilt_once(folder, file, damage):
    compiler = Compiler()
    compiler.fetch()
    damage(next(folder.glob(f"*/{file}")))
    compiler.fetch()
    compiler.fetch()
    assert compiler.builds == 2 and len(list(folder.iterdir())) == 1


def test_an_unwritable_folder_warns_once_and_work_goes_on(folder):
    folder.write_text("a file is in the way")
    compiler = Compiler()
    launcher.launcher.cache_clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        compiler.fetch()
        compiler.fetch()
        factor, _ = (Size(1) + Function("potrf"))(np.full((1, 1), 9, "f4"), backend="cpu")
    assert factor == 3 and compiler.builds == 1
    assert ["SOLDX_CACHE_DIR" in str(warning.message) for warning in caught] == [True]


def test_many_threads_on_a_cold_cache(folder):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(Compiler().fetch, [str(i // 8) for i in range(160)]))
    assert len(list(folder.iterdir())) == 20


def test_many_processes_on_a_cold_cache(folder):
    script = (
        "import numpy as np; from soldx import *; "
        "assert (Size(1) + Function('potrf'))(np.full((1, 1), 4, 'f4'), backend='cpu').a == 2"
    )
    runs = [subprocess.Popen([sys.executable, "-W", "error", "-c", script]) for _ in range(6)]
    assert [run.wait() for run in runs] == [0] * 6
    assert len(list(folder.iterdir())) == 1


def test_a_warm_call_touches_neither_jinja_nor_the_disk(monkeypatch):
    (Size(2) + Function("potrf"))(np.ones((3, 2, 2), "f4"))
    monkeypatch.delattr(_cache, "fetch")
    monkeypatch.delattr(render, "_environment")
    assert (Size(2) + Function("potrf"))(np.ones((5, 2, 2), "f4")).info.tolist() == [2] * 5

"""`soldx doctor`."""

import os
import platform
import tempfile
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .. import __version__, _backends
from .._backends import cache_folder, cuda, host_compiler, nvrtc
from .._errors import BackendError
from .._operators import Function, Size
from .._plan import saved
from .._system import extras
from . import cache
from .output import print_rows


def _listed(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def _cupy() -> str:
    builds = extras.cupy_builds()
    if fault := extras.conflict() if builds else "not installed, and only a GPU needs it":
        raise BackendError(f"{fault}. {extras.advice()}")
    return _listed(builds)


def _gpu() -> str:
    found = map(cuda.architecture, range(cuda.cupy().cuda.runtime.getDeviceCount()))
    return ", ".join(f"{each.gpu} ({each.target})" for each in found)


def _host_compiler() -> str:
    command, version = host_compiler._find(os.environ.get("CXX") or None, os.environ.get("PATH"))
    return f"{' '.join(command)}: {version.splitlines()[0]}"


def _cache() -> str:
    size, folder = cache.size(), cache_folder.folder()
    try:
        if cache_folder.is_default():
            cache_folder.make_private(folder)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(
            f"{folder} cannot be written ({error.strerror or error}). Set SOLDX_CACHE_DIR."
        ) from error
    return size


def _trial() -> str:
    factor, info = (Size(2) + Function("potrf"))(np.array([[4, 0], [2, 10]], np.float32))
    if info or not np.allclose(factor, [[2, 0], [1, 3]]):
        raise RuntimeError(f"potrf gave {factor.tolist()}, and not [[2, 0], [1, 3]].")
    return f"a matrix was factored on the {_backends.default_backend()} backend"


def doctor(options: Namespace) -> None:
    """Say what is installed and what to do, and try one solve."""
    checks: dict[str, Callable[[], str]] = {
        "soldx": lambda: f"{__version__} in {Path(__file__).parent.parent}",
        "Python": lambda: (
            f"{platform.python_version()} on {platform.system()} {platform.machine()}"
        ),
        "packages": lambda: _listed(
            extras.installed("numpy", "pydantic", "jinja2", "torch", "jax", "dask", "distributed")
        ),
        "CuPy": _cupy,
        "NVRTC": nvrtc.version,
        "GPU": _gpu,
        "C++": _host_compiler,
        "cache": _cache,
        "tuning": lambda: f"{len(saved.results())} result(s) in {saved.folder()}",
        "trial": _trial,
    }
    failed = []
    for name, check in checks.items():
        try:
            found = check()
        except Exception as error:  # a broken installation can raise anything
            found = str(error) or repr(error)
            failed.append(name)
        print_rows([(f"{'no' if name in failed else 'ok'}  {name:<8}", found)], indent="")
    if "trial" in failed:
        raise BackendError("nothing can run yet. The lines marked 'no' say what to do.")

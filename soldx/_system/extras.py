"""Which of the extras `cuda12` and `cuda13` suits an environment, found without slow imports.

PyTorch and JAX bring CUDA's Python packages in one major version, and a CuPy that was built for the
other fails beside them. So they decide, and the driver does only where there is neither.
"""

import ctypes
import re
import sys
from collections.abc import Iterator
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path

MAJORS = (12, 13)
_CUPY_BUILDS = {"cupy-cuda11x": 11, "cupy-cuda12x": 12, "cupy-cuda13x": 13, "cupy": None}


def installed(*packages: str) -> dict[str, str]:
    """The versions of those that are installed."""
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in packages}
    return {name: package.version for name, package in found.items() if package}


def cupy_builds() -> dict[str, str]:
    return installed(*_CUPY_BUILDS)


def _driver() -> int | None:
    """The newest major version of CUDA that it runs. Asking does not start it."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    driver.cuDriverGetVersion(ctypes.byref(version := ctypes.c_int()))
    return version.value // 1000 or None


def _neighbours() -> Iterator[tuple[str, int]]:
    """Packages that are built for one major version of CUDA, the strictest first."""
    torch = PathFinder.find_spec("torch")
    if torch and torch.origin and (path := Path(torch.origin).with_name("version.py")).exists():
        found = re.findall(rb"^cuda\b.*= ['\"](\d+)", path.read_bytes(), re.MULTILINE)
        yield from (("PyTorch", int(major)) for major in found)
    yield from (("JAX", major) for major in MAJORS if installed(f"jax-cuda{major}-plugin"))
    for name, version in installed("cuda-bindings").items():
        yield name, int(version.partition(".")[0])


def _leader() -> tuple[str, int] | None:
    return next(((name, major) for name, major in _neighbours() if major in MAJORS), None)


def conflict() -> str | None:
    """Why the installed CuPy cannot work here, as far as versions tell."""
    builds, leader, driver = cupy_builds(), _leader(), _driver()
    if len(builds) > 1:
        return f"{' and '.join(builds)} overwrite each other"
    for build in builds:
        if (major := _CUPY_BUILDS[build]) and leader and major != leader[1]:
            return f"{build} does not work beside this {leader[0]}"
        if major and driver and major > driver:
            return f"{build} needs a newer driver"
    return None


def advice() -> str:
    """The commands that lead to a set that works."""
    leader, driver = _leader(), _driver()
    if leader:
        name, major = leader
        reason = f"Your {name} is built for CUDA {major}"
    elif driver and driver < MAJORS[-1]:
        major, reason = MAJORS[0], f"Your driver runs CUDA {driver}"
    else:
        major, reason = MAJORS[-1], f"PyPI's PyTorch is built for CUDA {MAJORS[-1]}"
    command = f"pip install '.[cuda{major}]'"
    builds = cupy_builds()
    if builds.keys() - {f"cupy-cuda{major}x"}:  # removing one build takes files of the others
        command = f"pip uninstall -y {' '.join(builds)} && {command}"
    text = f"{reason}, so run `{command}` in soldx's clone."
    if driver and driver < major:
        text += f" Upgrade the driver too, since it runs only CUDA {driver}."
        if leader and driver in MAJORS:
            text += f" Or install {leader[0]} for CUDA {driver}, and ask `soldx doctor` again."
    return text

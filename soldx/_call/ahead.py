"""Compiles launches for a GPU that need not be present."""

from collections.abc import Iterable

from .._architectures import Architecture
from .._backends import nvrtc
from .._plan.launches import Launch


def built(launches: Iterable[Launch], architecture: Architecture) -> nvrtc.Resources:
    """Puts their kernels in the cache, and gives the most that any of them uses."""
    kernels, target = {launch.kernel for launch in launches}, architecture.target
    each = (nvrtc.resources(nvrtc.compile_kernel(k.source, k.name, target)) for k in kernels)
    return nvrtc.Resources._make(map(max, zip(*each, strict=True)))

"""`soldx build`."""

import functools
import itertools
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import as_completed
from typing import Any

from .. import _backends
from .._architectures import ARCHITECTURES, Architecture
from .._arrays.forms import HOST
from .._backends import cache, cache_folder, cpu, cuda, nvrtc
from .._call.runner import program_of, target_of
from .._descriptor import Descriptor
from .._descriptor.operation import RoutineCall
from .._descriptor.packed import packed_launches
from .._errors import CompileError, DescriptorError
from .._operators import SM
from .._plan.estimate import MAX_FEW, PROCESSORS, large_batch
from .._plan.launches import KernelText, Target
from .._plan.model import PlanRequest
from .._spec import Spec
from .._system.compile_pool import builders
from .._system.progress import Progress
from .output import amount
from .parse import read

ORDERS = ("rows", "columns")


def _kernels(spec: Spec, order: str, target: Target) -> Iterator[KernelText]:
    """Of calls on packed arrays, with new results and in place. Plans may differ by the batch."""
    request = PlanRequest.for_packed(spec, target.architecture, order == "rows")
    for batch, in_place in itertools.product((large_batch(request), MAX_FEW + 1, 2), (False, True)):
        for launch in packed_launches(RoutineCall(spec), request.by_rows, batch, target, in_place):
            yield launch.kernel


def _architectures(spec: Spec, chosen: list[int] | None) -> list[Architecture]:
    if chosen:
        return [ARCHITECTURES[SM(code).value] for code in chosen]
    if spec.sm is None and cuda.is_available():
        return [cuda.architecture(cuda.current_device())]
    return [spec.architecture]


def _jobs(spec: Spec, backend: str, options: Namespace) -> dict[Any, Callable[[], object]]:
    """By what makes them distinct. Planning is done here, so that its errors come at once."""
    jobs: dict[Any, Callable[[], object]] = {}
    for order in options.order or ORDERS:
        if backend != "cuda":
            for kernel in _kernels(spec, order, target_of(backend, HOST)):
                jobs[kernel] = functools.partial(program_of, kernel, HOST)
            continue
        for architecture in _architectures(spec, options.sm):
            for kernel in _kernels(spec, order, Target(backend, architecture, PROCESSORS)):
                job = kernel.source, kernel.name, architecture.target
                jobs[job] = functools.partial(nvrtc.compile_kernel, *job)
    return jobs


def build(options: Namespace) -> None:
    """Compile batched calls into the cache ahead of time. It needs no GPU."""
    descriptors = [item.descriptor for item in read(options.descriptors)]
    backend, limit = _backends.requested(options.backend) or "cuda", cache_folder.limit()
    if backend == "cuda":
        nvrtc.version()
    elif options.sm:
        raise ValueError(f"--sm applies to the cuda backend, and not to {backend}.")
    jobs: dict[Any, tuple[Descriptor, Callable[[], object]]] = {}
    for descriptor in descriptors:
        try:
            found = _jobs(descriptor._complete("build"), backend, options)
        except DescriptorError as error:
            raise DescriptorError(f"{descriptor!r}: {error}") from None
        jobs |= {key: (descriptor, job) for key, job in found.items()}

    failures = {}
    earlier = cache.requested()
    with Progress("building", not options.quiet) as progress, builders(options.jobs) as pool:
        progress.expect(len(jobs))
        futures = {pool.submit(job): descriptor for descriptor, job in jobs.values()}
        for future in as_completed(futures):
            try:
                future.result()
            except CompileError as error:
                failures[futures[future]] = f"{futures[future]!r}: {error}"
            progress.advance(repr(futures[future]))
        if backend in ("cpu", "emulate"):
            cpu._runtime()  # which runs the kernels
    if failures:
        raise CompileError("\n".join(failures.values()))
    folder = cache_folder.folder()
    if lost := sum(not cache.is_stored(entry) for entry in cache.requested() - earlier):
        raise OSError(
            f"{lost} kernel(s) did not stay in {folder}. It must be writable, and they must fit in "
            f"SOLDX_CACHE_SIZE, which is {amount(limit)}."
        )
    print(f"{len(jobs)} kernel(s) for {len(set(descriptors))} descriptor(s) are in {folder}")

"""`soldx build`."""

import functools
import itertools
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import as_completed
from typing import Any

from .. import _backends, _cache, _cache_folder
from .._architectures import ARCHITECTURES, Architecture
from .._backends import cpu, cuda, nvrtc
from .._builders import builders
from .._call import shapes
from .._call.arrays import HOST, Form, describe, empty
from .._call.launcher import launcher, plan_for
from .._codegen.batched import Access, batched_source, kernel_name
from .._descriptor import Descriptor
from .._errors import CompileError, DescriptorError
from .._operators import SM
from .._plan.estimate import MAX_FEW
from .._progress import Progress
from .._spec import Spec
from .output import amount
from .parse import read

ORDERS = ("rows", "columns")


def _form(shape: tuple[int, ...], dtype: Any, by_columns: bool) -> Form:
    array = describe(empty(shape, dtype, by_columns, HOST))
    assert array is not None
    return array.form


def _calls(spec: Spec, order: str) -> Iterator[tuple[Access, ...]]:
    """How a call on packed arrays reaches them: with new results, and in place."""
    inputs = {
        a.name: _form((2, *a.shape), a.dtype, a.is_matrix and order == "columns")
        for a in spec.arguments
        if a.is_read
    }
    found = shapes.infer(spec, tuple(inputs.values()))
    for in_place in False, True:
        accesses = []
        for argument in spec.arguments:
            forms = [inputs[argument.name]] if argument.is_read else []
            if argument.is_written and not (in_place and forms):
                forms.insert(0, _form(*found.results[argument.name]))
            accesses.append(Access(*(shapes.lay(argument, form, found)[0] for form in forms)))
        yield tuple(accesses)


def _architectures(spec: Spec, chosen: list[int] | None) -> list[Architecture]:
    if chosen:
        return [ARCHITECTURES[SM(code).value] for code in chosen]
    if spec.sm is None and cuda.is_available():
        return [cuda.architecture(cuda.current_device())]
    return [spec.architecture]


def _jobs(spec: Spec, backend: str, options: Namespace) -> dict[Any, Callable[[], object]]:
    """By what makes them distinct. Planning is done here, so that its errors come at once."""
    jobs: dict[Any, Callable[[], object]] = {}
    calls = (call for order in options.order or ORDERS for call in _calls(spec, order))
    for accesses, batch in itertools.product(calls, (None, MAX_FEW + 1, 1)):  # plans may differ
        by_rows = tuple(access.by_rows for access in accesses)
        if backend != "cuda":
            plan = plan_for(spec, spec.architecture, by_rows, batch)
            job: Any = spec, accesses, backend, HOST, None, batch
            jobs[spec, accesses, backend == "emulate" and plan] = functools.partial(launcher, *job)
            continue
        for architecture in _architectures(spec, options.sm):
            source = batched_source(spec, plan_for(spec, architecture, by_rows, batch), accesses)
            job = source, kernel_name(spec), architecture.target
            jobs[job] = functools.partial(nvrtc.compile_kernel, *job)
    return jobs


def build(options: Namespace) -> None:
    """Compile batched calls into the cache ahead of time. It needs no GPU."""
    descriptors = [item.descriptor for item in read(options.descriptors)]
    backend, limit = _backends.requested(options.backend) or "cuda", _cache_folder.limit()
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
    earlier = _cache.requested()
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
    folder = _cache_folder.folder()
    if lost := sum(not _cache.is_stored(entry) for entry in _cache.requested() - earlier):
        raise OSError(
            f"{lost} kernel(s) did not stay in {folder}. It must be writable, and they must fit in "
            f"SOLDX_CACHE_SIZE, which is {amount(limit)}."
        )
    print(f"{len(jobs)} kernel(s) for {len(set(descriptors))} descriptor(s) are in {folder}")

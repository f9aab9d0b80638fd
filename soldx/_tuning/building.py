"""Fills the cache ahead of time, with no GPU."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import as_completed
from typing import Any, NamedTuple

from .. import _backends
from .._architectures import ARCHITECTURES, DEFAULT_SM
from .._arrays.forms import HOST
from .._backends import cache, cache_folder, cpu, cuda, nvrtc
from .._call import status
from .._call.preview import prepared_like
from .._call.runner import program_of, target_of
from .._descriptor import Descriptor
from .._descriptor.packed import overwriting, packed_call
from .._errors import CompileError, DescriptorError
from .._operators import SM
from .._plan.estimate import MAX_FEW, PROCESSORS, large_batch
from .._plan.launches import KernelText, Target
from .._plan.model import PlanRequest
from .._system.compile_pool import builders
from .._system.progress import Progress
from .examples import operation_of

ORDERS = ("rows", "columns")


class Wanted(NamedTuple):
    """A call with these arguments, or a descriptor's calls on packed arrays if there are none."""

    function: Callable[..., Any]
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = {}
    orders: Sequence[str] = ORDERS


def _targets(function: object, backend: str, codes: Sequence[int]) -> list[Target]:
    if backend != "cuda":
        return [target_of(backend, HOST)]
    stated = function._complete("build").sm if isinstance(function, Descriptor) else None
    if not (codes or stated) and cuda.is_available():
        return [target_of(backend, cuda.current_device())]
    chosen = (SM(code).value for code in codes or [stated or DEFAULT_SM])
    return [Target(backend, ARCHITECTURES[code], PROCESSORS) for code in chosen]


def _kernels(wanted: Wanted, target: Target) -> Iterator[KernelText]:
    function, args, kwargs, orders = wanted
    if args or kwargs or not isinstance(function, Descriptor):
        prepared = prepared_like(*operation_of("build", function, args, kwargs))
        yield from (launch.kernel for launch in prepared.launches(target))
        if prepared.computation.waiting_advice and target.backend == "cuda":
            yield status.search_kernel()
        return
    for order in orders:
        spec = function._complete("build")
        request = PlanRequest.for_packed(spec, target.architecture, order == "rows")
        for batch in large_batch(request), MAX_FEW + 1, 2:  # plans may differ by the batch
            prepared = packed_call(function._batched, request.by_rows, batch)
            for in_place in 0, overwriting(prepared):
                yield from (launch.kernel for launch in prepared.launches(target, None, in_place))


def _compile(kernel: KernelText, gpu_target: str | None) -> None:
    if gpu_target:
        nvrtc.compile_kernel(kernel.source, kernel.name, gpu_target)
    else:
        program_of(kernel, HOST)


def run(
    every: Iterable[Wanted],
    codes: Sequence[int],
    backend: str | None,
    progress: bool,
    compilers: int | None = None,
) -> int:
    """Returns the number of kernels. All are planned first, so that errors in that come at once."""
    backend, limit = _backends.requested(backend) or "cuda", cache_folder.limit()
    if is_for_gpu := backend == "cuda":
        nvrtc.version()
    elif codes:
        raise ValueError(f"sm applies to the cuda backend, and not to {backend}.")
    titles: dict[tuple[KernelText, str | None], str] = {}
    for wanted in every:
        title = getattr(wanted.function, "__name__", repr(wanted.function))
        try:
            for target in _targets(wanted.function, backend, codes):
                name = target.architecture.target if is_for_gpu else None
                titles |= {(kernel, name): title for kernel in _kernels(wanted, target)}
        except DescriptorError as error:
            raise DescriptorError(f"{title}: {error}") from None

    failures, earlier = {}, cache.requested()
    with Progress("building", progress) as bar, builders(compilers) as pool:
        bar.expect(len(titles))
        futures = {pool.submit(_compile, *job): title for job, title in titles.items()}
        for future in as_completed(futures):
            try:
                future.result()
            except CompileError as error:
                failures[futures[future]] = f"{futures[future]}: {error}"
            bar.advance(futures[future])
        if not is_for_gpu:
            cpu._runtime()  # which runs the kernels
    if failures:
        raise CompileError("\n".join(failures.values()))
    if lost := sum(not cache.is_stored(entry) for entry in cache.requested() - earlier):
        raise OSError(
            f"{lost} kernel(s) did not stay in {cache_folder.folder()}. It must be writable, and "
            f"they must fit in SOLDX_CACHE_SIZE, which is {limit} bytes."
        )
    return len(titles)

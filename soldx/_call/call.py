"""The one call on arrays that have memory. All checks come before anything is written."""

import contextlib
import operator
from collections.abc import Callable, Sequence
from typing import Any

from .. import _backends
from .._arrays import host_batches
from .._arrays.forms import HOST, Array, describe
from .._backends import cuda
from . import status, taking
from .library import Library
from .operation import Operation, Options
from .prepared import ApartError, Prepared, Way, prepared_for

_address_of, _form_of = operator.attrgetter("address"), operator.attrgetter("form")


def call(library: Library, operation: Operation, values: Sequence[Any], options: Options) -> Any:
    inputs: list[Any] = list(map(library.describe, values))
    backend = _backends.requested(options.backend)
    if options.stream is None and (all(inputs) or taking.numbers(operation, values, inputs)):
        try:
            prepared = prepared_for(operation, backend, *map(_form_of, inputs))
        except ApartError:  # those on the host may be of the kind that follows the others
            prepared = None
        if prepared and (prepared.device == HOST or cuda.is_current(prepared.device)):
            if options.out is None and not options.overwrite:
                if library.kind not in prepared.shortcuts:
                    prepared.shortcuts[library.kind] = _shortcut(library, prepared)
                if shortcut := prepared.shortcuts[library.kind]:
                    return shortcut(inputs)
            return _run(library, prepared, values, inputs, options)
    device = taking.device_among(library, values)
    with _placed(library, device, options):
        inputs = taking.inputs(library, operation, values, device)
        prepared = prepared_for(operation, backend, *map(_form_of, inputs))
        return _run(library, prepared, values, inputs, options)


def _shortcut(library: Library, prepared: Prepared) -> Callable[[list[Array]], Any] | None:
    """`_run` for the usual call, which only allocates and launches. Its overhead is what users of
    small batches wait for. The arrays are all such as `describe` knows."""
    computation, device = prepared.computation, prepared.device
    if computation.check_numbers or computation.waiting_advice:
        return None
    if not (runner := prepared.to_new_results().runner) or runner.scratch_bytes:
        return None
    makers, address_of = (
        list(map(library.maker, prepared.new_forms)),
        library.address_reader(device),
    )
    stream, packaged = library.stream, computation.packaged

    def run(inputs: list[Array]) -> Any:
        results = list(map(operator.call, makers))
        words = [*map(_address_of, inputs), *map(address_of, results)]
        runner(words, 0 if device == HOST else stream(device))
        return packaged(results)

    return run


def _placed(library: Library, device: int, options: Options) -> Any:
    """A context in which the device is current, and the stream if one is given."""
    if device != HOST or options.stream is None:
        return library.on_device(device, options.stream)
    if (backend := _backends.resolve(_backends.requested(options.backend), False)) != "cuda":
        raise ValueError(f"stream= applies to the cuda backend, but this call runs on {backend}")
    return cuda.using(cuda.current_device(), options.stream)


def _run(
    library: Library,
    prepared: Prepared,
    values: Sequence[Any],
    inputs: list[Array],
    options: Options,
) -> Any:
    computation = prepared.computation
    if computation.check_numbers:
        computation.check_numbers(values)
    if computation.waiting_advice and prepared.backend == "cuda":
        status.refuse_capture(library, prepared)
    if options.out is None and not options.overwrite:
        way, results = prepared.to_new_results(), list(map(library.empty, prepared.new_forms))
    else:
        given = () if options.out is None else computation.unpacked(options.out)
        written: list[Any] = list(map(library.describe, given))
        results = written
        if options.overwrite or computation.waiting_advice or not all(results):
            results, written = _completed(library, prepared, inputs, given, options.overwrite)
        way = prepared.to_given_results(inputs, results)
        library.will_write(written)
    _launch(library, prepared, way, inputs, results)
    if computation.waiting_advice:
        statuses = results.pop()
        returned = library.finished(results)
        status.report(library, computation, statuses)
        return computation.packaged(returned)
    return computation.packaged(library.finished(results))


def _completed(
    library: Library, prepared: Prepared, inputs: list[Array], out: Sequence[Any], overwrite: bool
) -> tuple[list[Array], list[Array]]:
    """All the results, and those of them that are not new."""
    outputs = prepared.computation.outputs
    found = {
        at: library.describe(value) or taking.result(library, f"out{outputs[at].name}", value)
        for at, value in enumerate(out)
    }
    for at, origin in prepared.replacing if overwrite else ():
        if at in found and not taking.is_same(found[at], inputs[origin]):
            name, written = prepared.operation.name, prepared.operation.parameters[origin].name
            raise ValueError(
                f"{name}: overwrite=True writes to {written}, "
                f"but out{outputs[at].name} is another array"
            )
        found[at] = inputs[origin]
    results = [found.get(at) or library.empty(form) for at, form in enumerate(prepared.new_forms)]
    return results, list(found.values())


def _launch(
    library: Library, prepared: Prepared, way: Way, inputs: list[Array], results: list[Array]
) -> None:
    if not (runner := way.runner):
        return _launch_on_copies(prepared, inputs, results)
    words = list(map(_address_of, inputs + results))
    stream = 0 if prepared.device == HOST else library.stream(prepared.device)
    if not runner.scratch_bytes:
        return runner(words, stream)
    with library.scratch(runner.scratch_bytes, prepared.device) as address:
        runner([*words, address], stream)


def _launch_on_copies(prepared: Prepared, inputs: list[Array], results: list[Array]) -> None:
    library, device = Library(prepared.operation.name), prepared.device_of_copies
    positions = [at for at, array in enumerate(inputs) if not isinstance(array.form, type)]

    def compute(copies: list[Any]) -> list[Any]:
        given: list[Any] = inputs.copy()
        for at, copy in zip(positions, copies, strict=True):
            given[at] = describe(copy)
        piece = prepared_for(prepared.operation, prepared.backend, *map(_form_of, given))
        way, made = piece.to_new_results(), list(map(library.empty, piece.new_forms))
        _launch(library, piece, way, given, made)
        return [array.value for array in made]

    arrays, counts = [inputs[at] for at in positions], [prepared.batch_axes[at] for at in positions]
    batch = prepared.batch
    if any(output.shaped_like is not None for output in prepared.computation.outputs):
        batch, counts = (), [0] * len(counts)  # a sum over the batch needs it in one piece
    with contextlib.nullcontext() if device == HOST else cuda.using(device, None):
        host_batches.run_on_copies(compute, arrays, counts, results, batch, device)

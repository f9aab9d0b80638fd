"""Runs any descriptor's `execute` in a kernel written from its record, as a user would write it."""

import math

import numpy as np

from soldx import Kernel, Result

from .running import BACKEND

# A GPU reserves a kernel's local arrays for every thread that it could hold, until the process
# ends: about a gigabyte for each 4 KiB on an H100.
_MAX_LOCAL_BYTES = 1024
_PADDING = {"f": np.nan, "c": np.nan, "i": -77}


def _values(spec, given):
    defaults = {v.name: v.default(spec) if v.default else 0 for v in spec.routine.values}
    return defaults | given


def _stored_shape(spec, argument, extra_ld, inc, values):
    if slot := spec.slot_of(argument):
        return slot.lines, slot.ld + extra_ld
    if argument.operand.has_increment:
        return argument.rows, abs(inc)
    return (argument.operand.length.of(values),) if argument.operand.length else argument.shape


def _stored(spec, argument, values, shape, inc):
    """The operand as `execute` takes it, with traps in the padding; and the view of its values."""
    slot = spec.slot_of(argument)
    memory = np.full(shape, _PADDING[argument.dtype.kind], argument.dtype)
    view = memory[..., : slot.default_ld] if slot else memory
    view = view.swapaxes(1, 2) if slot and not slot.by_rows else view
    if argument.operand.has_increment:
        view = memory[:, :: np.sign(inc), 0]
    if argument.operand.zero_filled:
        view[...] = 0
    if values is not None:
        view[...] = values
    return memory, view


def _type(argument):
    if argument.operand.element == "complex":
        return "soldx::complex<S::a_precision>"
    return {"data": "S::a_data_type", "real": "S::a_precision", "int": "int"}[
        argument.operand.element
    ]


def kernel_text(solver, extra_ld=0, in_global=False, inc=1, **values):
    spec = solver._spec
    values = _values(spec, values)
    per_call = solver.batches_per_block if solver.is_block_execution else 1
    group = {
        "thread": "blockIdx.x * blockDim.x + threadIdx.x",
        "block": "blockIdx.x",
        "cluster": "blockIdx.x / S::blocks_per_cluster",
    }[spec.execution]
    before, passed, after, offset = [], [], [], 0
    is_long = any(callable(argument.operand.use) for argument in spec.arguments)
    for argument in spec.every_argument:
        name, kind, slot = argument.name, _type(argument), spec.slot_of(argument)
        if not argument.use:
            passed.append("" if not is_long else "nullptr, 0" if slot and extra_ld else "nullptr")
            continue
        count = math.prod(_stored_shape(spec, argument, extra_ld, inc, values)) * per_call
        before.append(f"{kind}* own_{name} = {name} + group * {count};")
        held = f"held_{name}"
        if spec.execution == "cluster" and argument is spec.arguments[0]:
            helpers, ld = spec.routine.cluster, slot.ld + extra_ld
            before.append(f"{kind}* {held} = ({kind}*)shared;")
            before.append(f"soldx::{helpers.load}<S>(own_{name}, {ld}, {held});")
            after.append(f"soldx::{helpers.store}<S>({held}, own_{name}, {ld});")
        elif in_global or argument.is_status or spec.execution == "cluster" or not count:
            held = f"own_{name}"
        elif argument.operand.length or (argument.operand.has_increment and abs(inc) > 1):
            # shared_memory_size has no room for these.
            held = f"own_{name}"
        elif spec.execution == "thread" and count * argument.dtype.itemsize > _MAX_LOCAL_BYTES:
            held = f"own_{name}"
        elif spec.execution == "thread":
            before.append(f"{kind} {held}[{max(1, count)}];")
            before.append(f"for (int i = 0; i < {count}; ++i) {held}[i] = own_{name}[i];")
            after.append(f"for (int i = 0; i < {count}; ++i) own_{name}[i] = {held}[i];")
        else:
            copy = f"soldx::copy_2d<S, {count}, 1, soldx::col_major>"
            before.append(f"{kind}* {held} = ({kind}*)(shared + {offset});")
            before.append(f"{copy}(own_{name}, {count}, {held}, {count});")
            after.append(f"{copy}({held}, {count}, own_{name}, {count});")
            offset += -(-count * argument.dtype.itemsize // 16) * 16
        if slot and extra_ld:
            held += f", {slot.ld + extra_ld}"
        passed.append(f"{held}, {inc}" if argument.operand.has_increment and inc != 1 else held)
    parameters = ", ".join(f"{_type(a)}* {a.name}" for a in spec.arguments)
    work = []
    if spec.routine.workspace:
        parameters += ", S::a_data_type* work"
        shared = solver.is_block_execution and not in_global
        work.append(
            f"(S::a_data_type*)(shared + {offset})"
            if shared
            else "work + group * S::workspace_size"
        )
    passed = filter(
        None, spec.routine.in_call_order(passed, [*map(str, values.values())], work, public=True)
    )
    return "\n".join(
        [
            f'extern "C" __global__ void embedded({parameters}, long long groups) {{',
            "extern __shared__ __align__(16) char shared[];",
            f"const int group = {group};",
            "if (group >= groups) return;",
            *before,
            "__syncthreads();" * solver.is_block_execution,
            f"S::execute({', '.join(passed)});",
            *after,
            "}",
        ]
    )


def execute(solver, *inputs, extra_ld=0, in_global=False, inc=1, **values):
    """Like the batched call on a whole number of groups. `extra_ld` is added at run time, and
    `inc` is that of every vector that takes one."""
    spec, batch, given = solver._spec, len(inputs[0]), iter(inputs)
    values, stored = _values(spec, values), []
    for a in spec.arguments:
        shape = batch, *_stored_shape(spec, a, extra_ld, inc, values)
        stored.append(_stored(spec, a, next(given) if a.is_read else None, shape, inc))
    before = [memory.copy() for memory, _ in stored]
    kernel = Kernel(
        kernel_text(solver, extra_ld, in_global, inc, **values), "embedded", {"S": solver}
    )
    if solver.is_thread_execution:
        groups, grid, block, shared = batch, -(-batch // 32), 32, 0
    else:
        groups = batch // solver.batches_per_block if solver.is_block_execution else batch
        grid = groups * (solver.blocks_per_cluster if solver.is_cluster_execution else 1)
        block = solver.block_dim
        shared = solver.get_shared_memory_size(*(slot.ld + extra_ld for slot in spec.slots))
        shared *= solver.is_cluster_execution or not in_global
    arrays = [memory for memory, _ in stored]
    if spec.routine.workspace:
        arrays.append(np.full(groups * solver.workspace_size, np.nan, spec.dtype))
    kernel(grid, block, (*arrays, groups), shared_mem=shared, backend=BACKEND)

    results = {}
    for argument, (memory, view), original in zip(spec.arguments, stored, before, strict=True):
        if argument.is_written:
            results[argument.name] = view.copy()
            view[...] = _values_within(original, memory, view)
        assert memory.tobytes() == original.tobytes(), f"{argument.name}: a stray write"
    return Result({name: results.get(name) for name in spec.result_fields})


def _values_within(original, memory, view):
    """The elements of `original` that lie where `view` lies in `memory`."""
    offset = view.ctypes.data - memory.ctypes.data if view.size else 0
    return np.ndarray(view.shape, view.dtype, original, offset, view.strides)

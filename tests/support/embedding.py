"""Runs any descriptor's `execute` in a kernel written from its record, as a user would write it."""

import numpy as np

from soldx import Kernel
from soldx._call.caller import result_type

from .running import BACKEND

_PADDING = {"f": np.nan, "c": np.nan, "i": -77}


def _stored(solver, argument, values, batch, extra_ld):
    """The operand as `execute` takes it, with traps in the padding; and the view of its values."""
    slot = solver._spec.slot_of(argument)
    shape = (batch, slot.lines, slot.ld + extra_ld) if slot else (batch, *argument.shape)
    memory = np.full(shape, _PADDING[argument.dtype.kind], argument.dtype)
    view = memory[..., : slot.default_ld] if slot else memory
    view = view.swapaxes(1, 2) if slot and not slot.by_rows else view
    if values is not None:
        view[...] = values
    return memory, view


def _type(argument):
    return {"data": "S::a_data_type", "real": "S::a_precision", "int": "int"}[
        argument.operand.element
    ]


def kernel_text(solver, extra_ld=0, in_global=False):
    spec = solver._spec
    per_call = solver.batches_per_block if solver.is_block_execution else 1
    group = {
        "thread": "blockIdx.x * blockDim.x + threadIdx.x",
        "block": "blockIdx.x",
        "cluster": "blockIdx.x / S::blocks_per_cluster",
    }[spec.execution]
    before, passed, after, offset = [], [], [], 0
    for argument in spec.arguments:
        name, kind, slot = argument.name, _type(argument), spec.slot_of(argument)
        count = ((slot.ld + extra_ld) * slot.lines if slot else argument.elements) * per_call
        before.append(f"{kind}* own_{name} = {name} + group * {count};")
        held = f"held_{name}"
        if spec.execution == "cluster" and argument is spec.arguments[0]:
            helpers, ld = spec.routine.cluster, slot.ld + extra_ld
            before.append(f"{kind}* {held} = ({kind}*)shared;")
            before.append(f"soldx::{helpers.load}<S>(own_{name}, {ld}, {held});")
            after.append(f"soldx::{helpers.store}<S>({held}, own_{name}, {ld});")
        elif in_global or argument.is_status or spec.execution == "cluster":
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
        passed += [held, *[str(slot.ld + extra_ld)] * bool(extra_ld)] if slot else [held]
    parameters = ", ".join(f"{_type(a)}* {a.name}" for a in spec.arguments)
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


def execute(solver, *inputs, extra_ld=0, in_global=False):
    """Like the batched call on a whole number of groups. `extra_ld` is added at run time."""
    spec, batch, given = solver._spec, len(inputs[0]), iter(inputs)
    stored = [
        _stored(solver, a, next(given) if a.is_read else None, batch, extra_ld)
        for a in spec.arguments
    ]
    before = [memory.copy() for memory, _ in stored]
    kernel = Kernel(kernel_text(solver, extra_ld, in_global), "embedded", {"S": solver})
    if solver.is_thread_execution:
        groups, grid, block, shared = batch, -(-batch // 32), 32, 0
    else:
        groups = batch // solver.batches_per_block if solver.is_block_execution else batch
        grid = groups * (solver.blocks_per_cluster if solver.is_cluster_execution else 1)
        block = solver.block_dim
        shared = solver.get_shared_memory_size(*(slot.ld + extra_ld for slot in spec.slots))
        shared *= solver.is_cluster_execution or not in_global
    kernel(grid, block, (*(m for m, _ in stored), groups), shared_mem=shared, backend=BACKEND)

    results = {}
    for argument, (memory, view), original in zip(spec.arguments, stored, before, strict=True):
        if argument.is_written:
            results[argument.name] = view.copy()
            view[...] = _values_within(original, memory, view)
        assert memory.tobytes() == original.tobytes(), f"{argument.name}: a stray write"
    return result_type(tuple(results))(**results)


def _values_within(original, memory, view):
    """The elements of `original` that lie where `view` lies in `memory`."""
    assert view.ctypes.data == memory.ctypes.data or not view.size
    return np.ndarray(view.shape, view.dtype, original, 0, view.strides)

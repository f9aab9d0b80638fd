"""Operations as a primitive of JAX's, for `jit`, `vmap`, `grad` and `shard_map`."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from ... import _backends
from ..._arrays import plain
from ..._arrays.forms import HOST, Form, packed_strides
from .. import kinds
from ..call import call
from ..operation import NUMBER_TYPES, Operation, Options, Parameter
from ..prepared import Prepared
from ..runner import target_of
from ..staged import Positions, Staged, Typed, stage
from . import xla_ffi, xla_sites
from .jax_arrays import Jax, are_for_xla, is_weak


@dataclass(frozen=True)
class _Step:
    """All about a call but its arrays."""

    staged: Staged
    backend: str | None
    numbers: tuple[tuple[int, Any], ...] = field(compare=False)  # each with its position
    spelling: str  # of the numbers, since 0.0 equals -0.0

    def __repr__(self) -> str:
        return self.staged.name

    def values(self, arrays: Sequence[Any]) -> list[Any]:
        values = list(arrays)
        for at, number in self.numbers:
            values.insert(at, number)
        return values

    def arrays(self, values: Sequence[Any]) -> list[Any]:
        numbers = dict(self.numbers)
        return [value for at, value in enumerate(values) if at not in numbers]


# ---- The primitive


def _evaluate(*arrays: Any, step: _Step) -> Any:
    """On a GPU, XLA's own way is many times quicker than an exchange of arrays. But it would
    compile anew for each value of a number, and wrap an integer that is too wide."""
    arrays, staged = tuple(map(_concrete, arrays)), step.staged
    is_spread = any(len(array.devices()) > 1 for array in arrays)
    if not is_spread and (step.numbers or not are_for_xla(arrays) or _has_wide_integers(staged)):
        return call(Jax(staged.name), staged, step.values(arrays), Options(backend=step.backend))
    with (
        jax.ensure_compile_time_eval(),  # even if a function that captures them is being traced
        jax.disable_jit(False),  # each of these three would come back here without end
        jax.debug_nans(False),
        jax.debug_infs(False),
    ):
        outputs = _compiled(step, *arrays)
    if staged.original.waiting_advice and (statuses := np.asarray(outputs.pop())).any():
        staged.original.report(statuses)
    return outputs


def _concrete(array: Any) -> Any:
    if isinstance(array, jax.Array):
        return array
    with jax.ensure_compile_time_eval():
        return jnp.asarray(array)


def _has_wide_integers(staged: Staged) -> bool:
    dtypes = (output.dtype for output in staged.original.outputs if output.dtype.kind in "iu")
    return any(jax.dtypes.canonicalize_dtype(dtype) != dtype for dtype in dtypes)


def _abstract(*arrays: Any, step: _Step) -> list[Any]:
    """Within `shard_map`, results vary over the same axes of the mesh as all the arrays do."""
    whole = arrays[0].sharding.update(spec=jax.sharding.PartitionSpec())
    return [
        arrays[0].update(shape, jax.dtypes.canonicalize_dtype(dtype), False, sharding=whole)
        for shape, dtype, _ in step.staged.outputs(step.values(arrays))
    ]


def _map(arrays: Sequence[Any], axes: Sequence[int | None], *, step: _Step) -> Any:
    def run(staged: Staged, values: list[Any]) -> Any:
        return _primitive.bind(*step.arrays(values), step=replace(step, staged=staged))

    positions = step.arrays(range(len(step.staged.kinds)))
    mapped = [at for at, axis in zip(positions, axes, strict=True) if axis is not None]
    pairs = zip(arrays, axes, strict=True)
    values = step.values([jnp.moveaxis(x, axis, 0) if axis else x for x, axis in pairs])
    results = step.staged.mapped(run, values, mapped, jnp.broadcast_to)
    return results, [0] * len(results)


def _custom_call(platform: str, *arrays: Any, step: _Step) -> list[Any]:
    """Kernels are built here, for each device on which the program might run."""
    is_gpu = platform == "cuda"
    devices = [d.local_hardware_id for d in jax.local_devices(backend="cuda")] if is_gpu else [HOST]
    requested = _backends.requested(step.backend)
    backend = _backends.resolve(requested, True) if is_gpu else requested or "cpu"
    backend = "cpu" if backend == "cuda" and not is_gpu else backend
    keys: list[Any] = [
        Form(x.shape, packed_strides(x.shape, x.dtype), x.dtype, devices[0], 0) for x in arrays
    ]
    for at, number in step.numbers:
        keys.insert(at, type(number))
    prepared = Prepared(step.staged, backend, keys)
    launches = prepared.launches(target_of(backend, devices[0]))
    count = len(keys) + len(prepared.new_forms)
    attributes, tables, scratch_bytes = xla_sites.packed(launches, count, step.numbers, devices)
    types = [jax.ShapeDtypeStruct(form.shape, form.dtype) for form in prepared.new_forms]
    scratch = [jax.ShapeDtypeStruct((scratch_bytes,), np.uint8)] * bool(scratch_bytes)
    results = jax.ffi.ffi_call(xla_ffi.TARGET, types + scratch)(*arrays, *tables, **attributes)
    return [x.astype(jax.dtypes.canonicalize_dtype(x.dtype)) for x in results[: len(types)]]


_primitive = Primitive("soldx")
_primitive.multiple_results = True
_primitive.def_impl(_evaluate)
_primitive.def_abstract_eval(_abstract)
batching.primitive_batchers[_primitive] = _map
for _name in "cpu", "cuda":
    mlir.register_lowering(
        _primitive, mlir.lower_fun(functools.partial(_custom_call, _name)), _name
    )
_compiled = jax.jit(lambda step, *arrays: _primitive.bind(*arrays, step=step), static_argnums=0)


# ---- Its derivative


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Pending:
    """A step that has run with its residuals, and the positions of the values to differentiate."""

    step: _Step
    wanted: Positions


def _is_inexact(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.inexact))


def _bound(step: _Step, arrays: list[Any]) -> Any:
    return _primitive.bind(*arrays, step=step)


def _forward(step: _Step, primals: list[Any]) -> Any:
    positions, arrays = step.arrays(range(len(step.staged.kinds))), [x.value for x in primals]
    pairs = zip(positions, primals, strict=True)
    wanted = tuple(at for at, x in pairs if x.perturbed and _is_inexact(x.value))
    count = len(step.staged.original.results)
    if not wanted:
        return _differentiable(step, arrays), (_Pending(step, wanted), arrays, [])
    step = replace(step, staged=step.staged.with_residuals(wanted))
    results = _differentiable(step, arrays)
    saved = [results[at] for at in step.staged.derivative(wanted).saved]
    return results[:count], (_Pending(step, wanted), arrays, saved)


def _sharded_like(model: Any, array: Any) -> Any:
    """On a mesh with explicit axes, that is part of its type."""
    sharding = jax.typeof(model).sharding
    return array if sharding == jax.typeof(array).sharding else jax.reshard(array, sharding)


def _backward(_: _Step, kept: Any, incoming: Sequence[Any]) -> Any:
    """JAX's gradient of a complex value is the conjugate of soldx's."""
    pending, arrays, saved = kept
    step, wanted = pending.step, pending.wanted
    given = tuple(
        at for at, x in enumerate(incoming) if not isinstance(x, SymbolicZero) and _is_inexact(x)
    )
    found = {}
    if wanted and given:
        more = [*saved, *(jnp.conj(incoming[at]) for at in given)]
        pullback = step.staged.pullback(wanted, given, [x.dtype for x in more])
        gradients = _differentiable(replace(step, staged=pullback), [*arrays, *more])
        for at, gradient in zip(wanted, gradients, strict=True):
            found[at] = _sharded_like(step.values(arrays)[at], jnp.conj(gradient))
    return ([found.get(at) for at in step.arrays(range(len(step.staged.kinds)))],)


_differentiable = jax.custom_vjp(_bound, nondiff_argnums=(0,))
_differentiable.defvjp(_forward, _backward, symbolic_zeros=True)
_within_jit = jax.jit(_differentiable, static_argnums=0)  # an eager shard_map lacks symbolic zeros


# ---- A call


def _as_array(name: str, parameter: Parameter, value: Any) -> Any:
    if isinstance(value, jax.Array):
        return value
    if kinds.is_pointers(value):
        raise TypeError(f"{name} takes no Pointers under JAX's transforms. Stack the arrays.")
    plain.check(f"{name}: {parameter.name}", value)
    with jax.ensure_compile_time_eval():
        return jnp.asarray(value)


def _varying_alike(arrays: list[Any]) -> list[Any]:
    """Within `shard_map`, this has JAX add up the shards' gradients of an array they share."""
    axes = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    return [
        jax.lax.pcast(array, missing, to="varying")
        if (missing := tuple(sorted(frozenset().union(*axes) - own)))
        else array
        for array, own in zip(arrays, axes, strict=True)
    ]


def bind(operation: Operation, values: Sequence[Any], options: Options, is_traced: bool) -> Any:
    name = operation.name
    if options.overwrite or options.out is not None or options.stream is not None:
        raise ValueError(
            f"{name}: JAX arrays are immutable, and under its transforms XLA chooses the stream. "
            "So overwrite=, out= and stream= do not apply."
        )
    numbers, arrays, typed = [], [], []
    for at, (parameter, value) in enumerate(zip(operation.parameters, values, strict=True)):
        if parameter.takes_numbers and type(value) in NUMBER_TYPES:
            numbers.append((at, value))
            typed.append(value)
        else:
            arrays.append(array := _as_array(name, parameter, value))
            typed.append(
                Typed(array.shape, array.dtype, parameter.takes_numbers and is_weak(array))
            )
    staged = stage(operation, typed, may_wait=not is_traced)
    step = _Step(staged, options.backend, tuple(numbers), repr(numbers))
    if not is_traced:
        return staged.packaged(_evaluate(*arrays, step=step))
    run = _within_jit if jax.sharding.get_abstract_mesh().manual_axes else _differentiable
    return staged.packaged(run(step, _varying_alike(arrays)))

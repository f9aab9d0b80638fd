"""The launches that a call would make, found without running it and without a GPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays.forms import HOST, Form, packed_strides
from .._plan.launches import Launches, Target
from . import kinds, taking
from .library import Library
from .operation import Operation, Parameter
from .prepared import Key, Prepared


def _key(library: Library, parameter: Parameter, value: Any) -> Key:
    """Another library's array may have no memory, so it counts as packed."""
    if kinds.is_pointers(value):
        form: Form = value._batch.form
    elif kinds.of_array(value):
        shape, dtype = tuple(value.shape), np.dtype(str(value.dtype).removeprefix("torch."))
        form = Form(shape, packed_strides(shape, dtype), dtype, HOST, 0)
    else:
        form = taking.one(library, parameter, value, HOST).form
    return form._replace(device=HOST) if isinstance(form, Form) else form


def prepared_like(operation: Operation, examples: Sequence[Any]) -> Prepared:
    """Its launches may be for any target."""
    library = Library(operation.name)
    keys = [_key(library, *pair) for pair in zip(operation.parameters, examples, strict=True)]
    return Prepared(operation, "emulate", keys)


def preview(operation: Operation, examples: Sequence[Any], target: Target) -> Launches:
    """For new results, and for a batch of at least one problem."""
    keys = list((prepared := prepared_like(operation, examples)).keys)
    if 0 in prepared.batch:
        for at, (key, count) in enumerate(zip(keys, prepared.batch_axes, strict=True)):
            if isinstance(key, Form):
                shape = *(extent or 1 for extent in key.shape[:count]), *key.shape[count:]
                keys[at] = key._replace(shape=shape, strides=packed_strides(shape, key.dtype))
        prepared = Prepared(operation, prepared.backend, keys)
    return prepared.launches(target)

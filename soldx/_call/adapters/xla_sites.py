"""The launches of one call, as attributes of the XLA program that makes it.

Nothing tells when the last program that makes a call has gone. JAX's `add_keepalive` may let go
while one still runs, and a host callback would keep it out of the persistent compilation cache. So
a program carries all that it needs, and what is built from that is only a bounded cache.
"""

import base64
import contextlib
import hashlib
import io
import pickle
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._arrays.forms import HOST
from ..._backends import cuda
from ..._plan.launches import SCRATCH_ALIGNMENT, Address, Launch, Table
from ..._plan.memo import Memo
from ..runner import Runner

Numbers = Sequence[tuple[int, Any]]  # each with its position among the values


class Site(NamedTuple):
    """Its runner takes the call's values, its results, its tables, and then any scratch."""

    runner: Runner
    numbers: Numbers
    tables: int  # how many of XLA's operands, at their end


class Packed(NamedTuple):
    attributes: dict[str, Any]  # `key`, which is a digest, and `launches`
    tables: list[np.ndarray[Any, Any]]  # further operands, as bytes
    scratch_bytes: int  # of a last result, unless it is 0


_sites: Memo[Site] = Memo(1024)  # by key and device


def _text(value: Any) -> bytes:
    """The same in every process, as the persistent cache needs."""
    pickler = pickle.Pickler(file := io.BytesIO(), protocol=4)
    pickler.fast = True  # or it would depend on which equal objects are one
    pickler.dump(value)
    return base64.b64encode(zlib.compress(file.getvalue()))


def packed(
    launches: Sequence[Launch], count: int, numbers: Numbers, devices: Sequence[int]
) -> Packed:
    """Builds the launches too. `count` is that of the call's values and results."""
    kernels, tables = list(dict.fromkeys(x.kernel for x in launches)), dict[Table, int]()

    def by_position(argument: Any) -> Any:
        if isinstance(argument, Address) and isinstance(table := argument.buffer, Table):
            return argument._replace(buffer=count + tables.setdefault(table, len(tables)))
        return argument

    steps = [
        (kernels.index(x.kernel), *x[1:4], tuple(map(by_position, x.arguments))) for x in launches
    ]
    text = _text((kernels, steps, numbers, len(tables)))
    key = int.from_bytes(hashlib.sha256(text).digest()[:8], signed=True)
    size, *_ = [site(key, device, lambda: text).runner.scratch_bytes for device in devices]
    return Packed(
        {"key": np.int64(key), "launches": text},
        [np.frombuffer(table.array.tobytes("A"), np.uint8) for table in tables],
        size and size + SCRATCH_ALIGNMENT,
    )


def site(key: int, device: int, text: Callable[[], bytes]) -> Site:
    """`text` gives the attribute `launches`, which is code, like the rest of its program."""
    if found := _sites.get((key, device)):
        return found
    kernels, steps, numbers, tables = pickle.loads(zlib.decompress(base64.b64decode(text())))
    launches = [Launch(kernels[at], *rest) for at, *rest in steps]
    with contextlib.nullcontext() if device == HOST else cuda.using(device, None):
        return _sites.keep((key, device), Site(Runner(launches, device), numbers, tables))

"""A call under `torch.compile`, whose tracer of Python sees only `traced_call`.

That puts one node in the graph, which makes the same call again. The compiler's later passes run it
as ordinary Python on fake tensors, and so find the operators and their derivatives.
"""

import itertools
import uuid
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch

from ..._arrays import trees
from .. import kinds
from ..pointers import Pointers


class _Site(NamedTuple):
    function: Any
    takes_symbols: bool
    outline: Any  # of the arguments and the keywords
    constants: dict[int, Any]  # by position among the leaves


_sites: dict[str, _Site] = {}
# The outline of each site's results. In a dict, each new one would make earlier graphs stale.
_returned = ModuleType("returned")


@kinds.constant_when_compiled
def _new_site(handle: Any, state: str, outline: Any, positions: Any, *constants: Any) -> str:
    """It takes `state` so that the compiler watches that. The name recurs in no other process,
    whose cache of graphs would otherwise take one function for another."""
    name, placed = f"site_{uuid.uuid4().hex}", dict(zip(positions, constants, strict=True))
    _sites[name] = _Site(handle.function, handle.takes_symbols, outline, placed)
    return name


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def soldx_call(name: str, *variables: Any) -> list[Any]:
    site = _sites[name]
    leaves = list(variables if site.takes_symbols else map(_fixed, variables))
    for at, constant in site.constants.items():
        leaves.insert(at, constant)
    args, kwargs = trees.rebuilt(site.outline, iter(leaves))
    returned = site.function(*args, **kwargs)
    vars(_returned).setdefault(name, trees.rebuilt(returned, itertools.repeat(0)))
    return trees.leaves(returned)


def _fixed(value: Any) -> Any:
    """The graph then serves only this value of a symbolic number."""
    plain = {torch.SymInt: int, torch.SymFloat: float}.get(type(value))
    return plain(value) if plain else value


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _between_graphs(handle: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    return handle.function(*args, **kwargs)


def traced_call(
    handle: Any, args: Sequence[Any], kwargs: Mapping[str, Any], options: Mapping[str, Any]
) -> Any:
    leaves = trees.leaves((args, kwargs))
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    is_plain = all(x is None or x is False for x in options.values())
    if not tensors or not is_plain or any(isinstance(leaf, Pointers) for leaf in leaves):
        return _between_graphs(handle, args, {**kwargs, **options})
    variables, positions = [], []
    for at, leaf in enumerate(leaves):
        if isinstance(leaf, np.ndarray):
            variables.append(torch.as_tensor(leaf, device=tensors[0].device))
        elif isinstance(leaf, (torch.Tensor, int, float)) and not isinstance(leaf, bool):
            variables.append(leaf)
        else:
            positions.append(at)
    outline = trees.rebuilt((args, kwargs), iter([0] * len(leaves)))
    constants = [leaves[at] for at in positions]
    site = _new_site(handle, handle.state, outline, tuple(positions), *constants)
    results = soldx_call(site, *variables)
    return trees.rebuilt(getattr(_returned, site), iter(results))

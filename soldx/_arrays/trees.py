"""Takes nested tuples, lists and dicts apart into their leaves, and puts them together again."""

import operator
from collections.abc import Callable, Iterator
from typing import Any


def leaves(tree: Any) -> list[Any]:
    """None is an empty branch."""
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, tuple | list):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [] if tree is None else [tree]


def paths(tree: Any) -> Iterator[str]:
    """How each leaf is reached, as in "[0]['x']"."""
    if isinstance(tree, dict | tuple | list):
        for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from (f"[{key!r}]{rest}" for rest in paths(branch))
    elif tree is not None:
        yield ""


def rebuilt(model: Any, new: Iterator[Any]) -> Any:
    """A tree like `model`, whose leaves come from `new`."""
    if isinstance(model, dict):
        return {name: rebuilt(branch, new) for name, branch in model.items()}
    if isinstance(model, tuple | list):
        branches = [rebuilt(branch, new) for branch in model]
        return getattr(model, "_make", type(model))(branches)
    return None if model is None else next(new)


def ordered_like(tree: Any, model: Any) -> Any:
    """With the keys of its dicts in the model's order, as far as the two correspond."""
    if isinstance(tree, dict) and isinstance(model, dict) and tree.keys() == model.keys():
        return {name: ordered_like(tree[name], branch) for name, branch in model.items()}
    if isinstance(tree, tuple | list) and isinstance(model, tuple | list):
        return tuple(map(ordered_like, tree, model)) if len(tree) == len(model) else tree
    return tree


def builder(model: Any) -> Callable[[list[Any]], Any]:
    """The same as `rebuilt` for one model, and quicker for the usual ones."""
    if (shape := outline(model)) == "array":
        return operator.itemgetter(0)
    if isinstance(model, tuple) and shape == outline([0] * len(model)):
        return getattr(model, "_make", tuple)
    return lambda new: rebuilt(model, iter(new))


def outline(tree: Any) -> str:
    """Equal for trees whose leaves correspond, and fit for a message."""
    if isinstance(tree, dict):
        return f"{{{', '.join(f'{name!r}: {outline(branch)}' for name, branch in tree.items())}}}"
    if isinstance(tree, tuple | list):
        return f"({', '.join(map(outline, tree))})"
    return "None" if tree is None else "array"

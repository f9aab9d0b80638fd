"""`soldx build`."""

import ast
import pkgutil
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from .._backends import cache_folder
from .._tuning import building
from .._tuning.building import ORDERS, Wanted
from .parse import read

CALL = "soldx.linalg.solve(float32[1000, 8, 8], float32[1000, 8, 1], assume_a='pos')"


def _example(node: ast.expr) -> Any:
    """An array's memory is never touched, so it costs nothing."""
    if isinstance(node, ast.Subscript):
        return np.empty(ast.literal_eval(node.slice), ast.unparse(node.value))
    if isinstance(node, ast.Tuple):
        return tuple(map(_example, node.elts))
    return ast.literal_eval(node)


def _call(text: str) -> Wanted:
    """The text is parsed and never run, but the function's module is imported."""
    try:
        if not isinstance(node := ast.parse(text.strip(), mode="eval").body, ast.Call):
            raise ValueError("it is no call")
        args = list(map(_example, node.args))
        kwargs = {str(each.arg): _example(each.value) for each in node.keywords}
        return Wanted(pkgutil.resolve_name(ast.unparse(node.func)), args, kwargs)
    except (SyntaxError, ValueError, TypeError, ImportError, AttributeError) as error:
        raise ValueError(f'--call {text}: {error}. Write it like "{CALL}".') from None


def build(options: Namespace) -> None:
    """Compile batched calls into the cache ahead of time. It needs no GPU."""
    if not (options.descriptors or options.call):
        raise ValueError("give descriptors to build, or --call.")
    items = read(options.descriptors) if options.descriptors else []
    descriptors = dict.fromkeys(item.descriptor for item in items)
    if options.call:
        sys.path.append(str(Path.cwd()))  # for the modules that they name
    every = [Wanted(each, orders=options.order or ORDERS) for each in descriptors]
    every += map(_call, options.call)
    try:
        count = building.run(every, options.sm, options.backend, not options.quiet, options.jobs)
    except TypeError as error:  # a function refuses its examples
        raise ValueError(str(error)) from None
    counted = (len(descriptors), "descriptor(s)"), (len(options.call), "call(s)")
    what = " and ".join(f"{number} {kind}" for number, kind in counted if number)
    print(f"{count} kernel(s) for {what} are in {cache_folder.folder()}")

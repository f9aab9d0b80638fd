"""Reads cases as JSON on standard input, and prints the text of each one's kernels.

It runs against any commit's soldx, so it uses only public names. A text is caught as Jinja renders
it, and nothing is compiled. It names its headers by a digest, so it changes whenever one does.
"""

import json
import runpy
import sys
from typing import Any

import jinja2
import numpy as np

import soldx
import soldx.linalg

_render = jinja2.Template.render


class _CaughtError(BaseException):
    """Ends a call at its first kernel."""


def _catching(template: jinja2.Template, *args: Any, **kwargs: Any) -> str:
    text = _render(template, *args, **kwargs)
    if "__global__" in text:
        raise _CaughtError(text)
    return text


def _example(name: str, function: str, *sizes: Any) -> str:
    names = runpy.run_path(f"examples/{name}.py")
    inputs = names["make_inputs"](np.random.default_rng(0), *sizes)
    return str(names[function].source(*inputs))


def text_of(case: str) -> str:
    """A case is an expression that gives a text, or that compiles a kernel."""
    names = {name: getattr(soldx, name) for name in soldx.__all__}
    try:
        return str(eval(case, {**names, "np": np, "example": _example}))
    except _CaughtError as caught:
        return str(caught)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


if __name__ == "__main__":
    jinja2.Template.render = _catching
    json.dump({case: text_of(case) for case in json.load(sys.stdin)}, sys.stdout)

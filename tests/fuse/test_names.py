"""Any name that a user may choose works, or is refused before anything is compiled."""

import linecache
import re

import numpy as np
import pytest

import soldx
from tests.support.running import BACKEND

X = np.ones((2, 3))
AWKWARD = """
    self int double template größe 変数 _ __x x__y x_ threads problem batch team shared own e i t0
    v0 out0 in0 in1 a a_in a_in_all a_all vectors NULL errno __CUDA_ARCH__ Offset table0 function
"""


def test_any_parameter_name_works():
    names = [*AWKWARD.split(), "n" * 300]
    terms = " + ".join(f"{at} * {name}" for at, name in enumerate(names))
    fused = soldx.fuse(eval(f"lambda {', '.join(names)}: {terms}"))
    given = {name: at * X if at % 2 else float(at) for at, name in enumerate(names)}
    assert (fused(**given, backend=BACKEND) == sum(at**2 for at in range(len(names)))).all()


def test_gathered_arguments_may_repeat_a_name_or_have_any():
    def gathering(arg1, /, *rest, **named):
        return arg1 + 10 * rest[0] + 100 * named["arg1"] + 1000 * named["*/\n#error"]

    named = {"arg1": 3 * X, "*/\n#error": 4 * X}
    assert (soldx.fuse(gathering)(X, 2 * X, **named, backend=BACKEND) == 4321).all()
    with pytest.raises(TypeError, match="arg1 is shared or static, and names two"):
        soldx.fuse(gathering, shared="arg1")(X[0], 2 * X, **named)
    found = soldx.fuse(lambda arg1, *rest: arg1 - rest[0], shared="arg1")(X[0], X, backend=BACKEND)
    assert found.shape == X.shape and not found.any()


@pytest.mark.parametrize("name", ["rest", "named"])
def test_gathered_arguments_cannot_be_shared(name):
    with pytest.raises(ValueError, match="single arguments"):
        soldx.fuse(lambda *rest, **named: 0, shared=name)


@pytest.mark.parametrize("name", ['f(); #include "evil"', "évil", "evil\n", "", "<lambda>"])
def test_a_functions_name_file_and_lines_stay_text(name, monkeypatch):
    file, line = 'evil"\n#error \\', "lambda x: x + x  # */ é \r #error ??/ {{ 1 / 0 }} \\"
    monkeypatch.setitem(linecache.cache, file, (1, None, [line], file))
    function = eval(compile("lambda x: x + x", file, "eval"))
    function.__name__ = name
    fused = soldx.fuse(function)
    text = fused.source(X).partition("// Generated")[2]
    assert "// lambda x: x + x  # */" in text and "{{ 1 / 0 }}" in text
    assert text.isascii() and not re.search(r"vil|\r|\?\?/|\\$", text, re.MULTILINE)
    assert (fused(X, backend=BACKEND) == 2).all()

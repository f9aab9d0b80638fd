"""Each part of the package imports only from the layers above it."""

import ast
import importlib.util
from pathlib import Path

import pytest

import soldx

pytestmark = pytest.mark.host

PACKAGE = Path(soldx.__file__).parent
LAYERS = [
    "_errors _architectures _function_names",
    "_system",
    "_options",
    "_routines",
    "_operators",
    "_spec",
    "_backends",
    "_arrays",
    "_plan",
    "_codegen",
    "_drivers",
    "_call",
    "_descriptor",
    "_kernel",
    "_fuse.ir",
    "_fuse.guards",
    "_fuse.trace",
    "_fuse.derive",
    "_fuse.plan",
    "_fuse.cut",
    "_fuse.emit",
    "_fuse",
    "_linalg linalg",
    "_tuning",
    "_cli",
]
RANKS = {part: rank for rank, layer in enumerate(LAYERS) for part in layer.split()}


def rank_of(name):
    """None for the package itself, which holds only the version and the public names."""
    words = name.split(".")[1:]
    return RANKS.get(".".join(words[:2]), RANKS.get("".join(words[:1])))


def imports():
    for path in PACKAGE.rglob("*.py"):
        words = "soldx", *path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                written = "." * node.level + (node.module or "")
                source = importlib.util.resolve_name(written, ".".join(words[:-1]))
                yield from ((".".join(words), f"{source}.{each.name}") for each in node.names)
            elif isinstance(node, ast.Import):
                yield from ((".".join(words), each.name) for each in node.names)


def test_every_module_has_a_layer():
    assert {name for name, _ in imports() if rank_of(name) is None} == {
        "soldx.__init__",
        "soldx.__main__",
    }


def test_one_import_goes_back():
    back = {
        (name, wanted)
        for name, wanted in imports()
        if wanted.startswith("soldx.") and rank_of(name) is not None
        if (rank_of(wanted) or 0) > rank_of(name)
    }
    assert back == {("soldx._options.operator", "soldx._descriptor.Descriptor")}

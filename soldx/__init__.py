"""Small dense linear algebra for GPUs.

A descriptor becomes CUDA C++ made for exactly that problem:

    chol = Size(32) + Precision("f64") + Function("potrf") + Block(BlockDim(128))
    text = chol.source("Chol")    # for your own kernel
    factor, info = chol(a)        # or run it on a batch
"""

import importlib as _importlib
import typing as _typing

from ._backends import default_backend
from ._call.pointers import Pointers
from ._descriptor import Descriptor
from ._errors import BackendError, CompileError, DescriptorError, LaunchError
from ._kernel import Kernel
from ._operators import (
    SM,
    Arrangement,
    BatchesPerBlock,
    Block,
    BlockDim,
    BlocksPerCluster,
    Cluster,
    Diag,
    Direct,
    EigType,
    FillMode,
    Function,
    Job,
    LeadingDimension,
    Operator,
    Order,
    Pivot,
    Precision,
    Range,
    Side,
    Size,
    Storev,
    Thread,
    TileSize,
    TransposeMode,
    Type,
    Vectors,
)
from ._tuning import tune

if _typing.TYPE_CHECKING:
    from . import linalg
    from ._fuse import fuse, loop, take

__version__ = "0.1.0"

__all__ = [
    "SM",
    "Arrangement",
    "BackendError",
    "BatchesPerBlock",
    "Block",
    "BlockDim",
    "BlocksPerCluster",
    "Cluster",
    "CompileError",
    "Descriptor",
    "DescriptorError",
    "Diag",
    "Direct",
    "EigType",
    "FillMode",
    "Function",
    "Job",
    "Kernel",
    "LaunchError",
    "LeadingDimension",
    "Operator",
    "Order",
    "Pivot",
    "Pointers",
    "Precision",
    "Range",
    "Side",
    "Size",
    "Storev",
    "Thread",
    "TileSize",
    "TransposeMode",
    "Type",
    "Vectors",
    "default_backend",
    "fuse",
    "linalg",
    "loop",
    "take",
    "tune",
]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not _typing.TYPE_CHECKING:  # where it would make every misspelt name valid

    def __getattr__(name: str) -> object:
        """Fusion is loaded on first use, which keeps `import soldx` quick."""
        if name == "linalg":
            return _importlib.import_module(".linalg", __name__)
        if name in ("fuse", "loop", "take"):
            return globals().setdefault(
                name, getattr(_importlib.import_module("._fuse", __name__), name)
            )
        raise AttributeError(f"module 'soldx' has no attribute {name!r}")

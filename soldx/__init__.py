"""Small dense linear algebra for GPUs.

A descriptor becomes CUDA C++ made for exactly that problem:

    chol = Size(32) + Precision("f64") + Function("potrf") + Block(BlockDim(128))
    text = chol.source("Chol")    # for your own kernel
    factor, info = chol(a)        # or run it on a batch
"""

from . import linalg
from ._backends import default_backend
from ._call.pointers import Pointers
from ._descriptor import Descriptor
from ._errors import BackendError, CompileError, DescriptorError, LaunchError
from ._fuse import fuse, loop, take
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

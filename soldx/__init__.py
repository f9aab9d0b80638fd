"""Small dense linear algebra for GPUs.

A descriptor becomes CUDA C++ made for exactly that problem:

    chol = Size(32) + Precision("f64") + Function("potrf") + Block(BlockDim(128))
    text = chol.source("Chol")    # for your own kernel
    factor, info = chol(a)        # or run it on a batch
"""

import importlib as _importlib
import typing as _typing

from ._backends import default_backend as default_backend
from ._call.pointers import Pointers as Pointers
from ._descriptor import Descriptor as Descriptor
from ._descriptor import Result as Result
from ._errors import BackendError as BackendError
from ._errors import CompileError as CompileError
from ._errors import DescriptorError as DescriptorError
from ._errors import LaunchError as LaunchError
from ._kernel import Kernel as Kernel
from ._operators import *  # noqa: F403
from ._options import *  # noqa: F403
from ._system import forks
from ._tuning import build as build
from ._tuning import tune as tune
from ._tuning.report import Report as Report
from ._tuning.report import Winner as Winner

if _typing.TYPE_CHECKING:
    from . import linalg as linalg
    from ._fuse import fuse as fuse
    from ._fuse import grad as grad
    from ._fuse import jacobian as jacobian
    from ._fuse import loop as loop
    from ._fuse import scan as scan
    from ._fuse import take as take
    from ._fuse import value_and_grad as value_and_grad

__version__ = "0.1.0"


if not _typing.TYPE_CHECKING:  # which goes by the imports, and would accept any misspelt name
    # These are loaded on first use, to keep this quick.
    _FROM_FUSION = ("fuse", "grad", "jacobian", "loop", "scan", "take", "value_and_grad")
    __all__ = sorted([*(name for name in dir() if name[0] != "_"), *_FROM_FUSION, "linalg"])

    for _public in map(globals().get, __all__):
        if isinstance(_public, type):
            _public.__module__ = __name__  # so that pickles name nothing private

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]

    @forks.postponed()  # a child could not finish another thread's import
    def __getattr__(name: str) -> object:
        if name == "linalg":
            return _importlib.import_module(".linalg", __name__)
        if name in _FROM_FUSION:
            __getattr__("linalg")  # whose functions make themselves known to tracing
            return globals().setdefault(
                name, getattr(_importlib.import_module("._fuse", __name__), name)
            )
        raise AttributeError(f"module 'soldx' has no attribute {name!r}")

"""Times candidate plans, and compiles ahead. The machinery is imported when it is first used."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

from .report import Report


def tune(
    subject: Callable[..., Any],
    /,
    *examples: Any,
    uses: Iterable[Literal["rows", "columns", "execute"]] | None = None,
    candidates: int = 8,
    save: bool = True,
    progress: bool = True,
    backend: str | None = None,
    **named_examples: Any,
) -> Report:
    """Times plans on the current GPU, checks each result, and saves the fastest.

    From then on calls, traits, `plan` and `source()` use them, in this process and in later ones.

    subject: a descriptor; or a fused function or one of `soldx.linalg`, and then the arguments of
        a typical call, with a batch of its real size.
    uses: of a descriptor. 'rows' for batched calls on C-order arrays, 'columns' for those on
        column-major matrices, and 'execute' for `source()` and the traits. By default all that the
        descriptor allows.
    candidates: how many schedules to try for each. The best two are then tried in other shapes.
    save: if false, it only reports.
    progress: whether to show a bar on standard error.
    backend: 'emulate' runs and checks the plans on the CPU, and saves nothing.

    >>> from soldx import Function, Size, tune
    >>> print(tune(Size(24) + Function("potrf")))  # doctest: +SKIP
    """
    from .winners import run

    return run(subject, (examples, named_examples), uses, candidates, save, progress, backend)


def build(
    subject: Callable[..., Any],
    /,
    *examples: Any,
    sm: int | Iterable[int] = (),
    backend: str | None = None,
    progress: bool = True,
    **named_examples: Any,
) -> int:
    """Compiles into the cache what a call will need, and counts those kernels. It needs no GPU.

    subject: a fused function, one of `soldx.linalg` or a descriptor, and then the call's arguments,
        whose arrays are never read. A descriptor may go without, for all calls on packed arrays.
    sm: one architecture or several; by default the descriptor's, else this GPU's, else 900.
    backend: by default SOLDX_BACKEND, else 'cuda'.

    >>> import numpy as np, soldx
    >>> soldx.build(soldx.linalg.det, np.empty((1000, 3, 3)), backend="cpu", progress=False)
    1
    """
    from .building import Wanted, run

    codes = list(sm) if isinstance(sm, Iterable) and not isinstance(sm, str) else [sm]
    return run([Wanted(subject, examples, named_examples)], codes, backend, progress)

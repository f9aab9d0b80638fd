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

"""`soldx tune`."""

from argparse import Namespace

from .. import _tuning
from .._plan import saved
from .output import print_rows
from .parse import read


def _list_saved() -> None:
    for path, result in saved.results().items():
        title = result.group if result.case.startswith("fused ") else result.case
        print(f"{result.gpu}: {title} {result.stated}".rstrip())
        print_rows([(f"{result.nanoseconds:.4g} ns", result.plan), ("file", path.name)])
    print(f"{len(saved.results())} result(s) in {saved.folder()}")


def tune(options: Namespace) -> None:
    """Time a descriptor's plans on this GPU, and save the fastest."""
    if options.list == bool(options.descriptors):
        raise ValueError("give either descriptors to tune, or --list.")
    if options.list:
        return _list_saved()
    for _, descriptor in read(options.descriptors):
        report = _tuning.tune(
            descriptor,
            uses=options.use,
            candidates=options.candidates,
            save=not options.no_save,
            progress=not options.quiet,
            backend=options.backend,
        )
        print(f"{descriptor!r}\n{report}", flush=True)

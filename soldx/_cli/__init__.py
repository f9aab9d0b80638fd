"""The `soldx` command: its arguments, and how it reports errors."""

import argparse
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from .. import __version__, _backends
from .._tuning.building import ORDERS
from .._tuning.routines import USES
from . import build, cache, describe, doctor, emit, tune
from .parse import EXAMPLE

FAILED, MISUSED, INTERRUPTED = 1, 2, 130


def _positive(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="soldx",
        description="Small dense linear algebra for GPUs.",
        epilog=f'A descriptor is written as in Python, in quotes: "{EXAMPLE}".',
        allow_abbrev=False,  # or no later release could add a flag
    )
    parser.add_argument("--version", action="version", version=f"soldx {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def command(
        name: str, run: Callable[[argparse.Namespace], None], descriptors: str | None = None
    ) -> Callable[..., Any]:
        own = commands.add_parser(
            name, help=run.__doc__, description=run.__doc__, allow_abbrev=False
        )
        own.set_defaults(run=run)
        if descriptors:
            meaning = f'such as "{EXAMPLE}"; or a file with one on each line; or - for stdin'
            own.add_argument("descriptors", nargs=descriptors, metavar="DESCRIPTOR", help=meaning)
        return own.add_argument

    def words(choices: Sequence[str]) -> dict[str, Any]:
        return {"choices": choices, "type": str.lower}

    add = command("list", describe.list_routines)
    add("routines", nargs="*", metavar="ROUTINE", help="give these in full")

    command("show", describe.show, "+")

    add = command("emit", emit.emit, "+")
    add("--name", help="of the struct; or write NAME = before each descriptor")
    add("-o", "--output", metavar="PATH", help="a file, or a folder/; by default standard output")
    add("--force", action="store_true", help="replace a file that is not as emit wrote it")

    add = command("build", build.build, "*")
    add("--call", action="append", default=[], help=f'such as "{build.CALL}"; may be repeated')
    add("--sm", type=_positive, action="append", default=[], help="such as 90; may be repeated")
    add("--order", **words(ORDERS), action="append", help="of the arrays; by default both")
    add("--backend", **words(_backends.NAMES), help="by default SOLDX_BACKEND, else cuda")
    add("-j", "--jobs", type=_positive, help="compilers at once; by default one for each core")
    add("-q", "--quiet", action="store_true", help="show no progress")

    add = command("tune", tune.tune, "*")
    add("--use", **words(USES), action="append", help="may be repeated; by default all")
    add("--candidates", type=_positive, default=8, help="schedules to try; by default 8")
    add("--no-save", action="store_true", help="only report")
    add("--backend", **words(("cuda", "emulate")), help="emulate only checks the plans")
    add("--list", action="store_true", help="list the saved results")
    add("-q", "--quiet", action="store_true", help="show no progress")

    add = command("cache", cache.cache)
    add("action", nargs="?", **words(("size", "list", "clear")), default="size")

    command("doctor", doctor.doctor)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if "run" not in options:
        parser.print_help()
        return MISUSED
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell(f"warning: {message}")
            options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`. Python would flush again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    except (ValueError, OSError, RuntimeError, MemoryError) as error:
        _tell(f"error: {error}")
        return MISUSED if isinstance(error, ValueError) else FAILED
    return 0


def _tell(message: str) -> None:
    print(f"soldx: {message}", file=sys.stderr)

"""`soldx emit`."""

import hashlib
import os
import sys
from argparse import Namespace
from pathlib import Path

from .._system.files import replace_text
from .parse import Item, read

# With a digest of the rest, it is a header's first line. Later releases must know it too.
_STAMP = "// Written by `soldx emit`, which will not replace it once it is edited. "


def _digest(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()[:32]


def _structs(items: list[Item]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for name, descriptor in items:
        name = name or descriptor.function.title().replace("_", "")
        if name in texts:
            raise ValueError(f"two structs would be named {name}. Write NAME = before each.")
        texts[name] = descriptor.source(name)
    return texts


def _header(*texts: str) -> str:
    structs = "\n".join(texts)
    guard = f"SOLDX_EMITTED_{_digest(structs.encode())}"
    body = f"#ifndef {guard}\n#define {guard}\n{structs}\n#endif  // {guard}\n"
    return f"{_STAMP}{_digest(body.encode())}\n{body}"


def _is_as_emitted(content: bytes) -> bool:
    first, _, body = content.replace(b"\r\n", b"\n").partition(b"\n")  # git may change line ends
    return first == f"{_STAMP}{_digest(body)}".encode()


def _files(output: str, structs: dict[str, str]) -> dict[Path, str]:
    """One header, or in a folder one for each struct."""
    if not (output.endswith(("/", "/.", os.sep)) or (output and Path(output).is_dir())):
        return {Path(output): _header(*structs.values())}
    if len({name.lower() for name in structs}) < len(structs):
        raise ValueError("names that differ only in case are one file on some systems. Change one.")
    return {Path(output, f"{name}.cuh"): _header(text) for name, text in structs.items()}


def _needs_writing(path: Path, text: str, force: bool) -> bool:
    """Raises if writing would lose something."""
    if not path.exists():
        return True
    if not path.is_file():
        raise ValueError(f"{path} is not a plain file. Name one, or leave out --output.")
    content = path.read_bytes()
    if content and not force and not _is_as_emitted(content):
        raise FileExistsError(
            f"{path} is not as `soldx emit` wrote it, so it is left alone. "
            "Name another file, or add --force."
        )
    return content != text.encode()  # or a build would take it for new


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_text(path, text)
    except OSError as error:
        raise OSError(f"cannot write {path} ({error.strerror}).") from error


def emit(options: Namespace) -> None:
    """Write a header for a C++ build, with a struct for each descriptor."""
    items = read(options.descriptors)
    if options.name is not None:
        if len(items) > 1 or items[0].name or not options.name:
            raise ValueError("--name names one struct. For several, write NAME = before each.")
        items = [items[0]._replace(name=options.name)]
    structs = _structs(items)
    if options.output in (None, "-"):
        sys.stdout.write(_header(*structs.values()))
        return
    files = _files(options.output, structs)
    for path in [path for path, text in files.items() if _needs_writing(path, text, options.force)]:
        _write(path, files[path])

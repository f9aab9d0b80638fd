"""`soldx emit`."""

import hashlib
import sys
from argparse import Namespace
from pathlib import Path

from .._files import replace_text
from .parse import Item, read

# With a digest of the rest, it is a header's first line. Later releases must know it too.
_STAMP = "// Written by `soldx emit`, which will not replace it once it is edited. "


def _digest(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()[:32]


def _header(items: list[Item]) -> str:
    texts: dict[str, str] = {}
    for name, descriptor in items:
        name = name or descriptor.function.title().replace("_", "")
        if name in texts:
            raise ValueError(f"two structs would be named {name}. Write NAME = before each.")
        texts[name] = descriptor.source(name)
    structs = "\n".join(texts.values())
    guard = f"SOLDX_EMITTED_{_digest(structs.encode())}"
    body = f"#ifndef {guard}\n#define {guard}\n{structs}\n#endif  // {guard}\n"
    return f"{_STAMP}{_digest(body.encode())}\n{body}"


def _is_as_emitted(content: bytes) -> bool:
    first, _, body = content.replace(b"\r\n", b"\n").partition(b"\n")  # git may change line ends
    return first == f"{_STAMP}{_digest(body)}".encode()


def _write(path: Path, text: str, force: bool) -> None:
    if path.exists():
        if not path.is_file():
            raise ValueError(f"{path} is not a plain file. Name one, or leave out --output.")
        if (content := path.read_bytes()) == text.encode():
            return  # so that a build does not take it for new
        if content and not force and not _is_as_emitted(content):
            raise FileExistsError(
                f"{path} is not as `soldx emit` wrote it, so it is left alone. "
                "Name another file, or add --force."
            )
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
    text = _header(items)
    if options.output in (None, "-"):
        sys.stdout.write(text)
    else:
        _write(Path(options.output), text, options.force)

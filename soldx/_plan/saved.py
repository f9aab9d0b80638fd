"""What `tune` found on this user's GPUs. It is user data, so every later release must read it.

Each result is a file of its own, which is replaced by one rename. Processes that tune at once
therefore need no lock, and cannot lose each other's results.
"""

import dataclasses
import hashlib
import json
import math
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from .._architectures import Architecture
from .._routines.record import Problem
from .._system import files
from . import table
from .memo import remembered
from .model import PlanRequest

FORMAT = 1
SUFFIX = ".soldx.json"

_FULL_BATCH = 1 << 17  # it fills a GPU under any plan, so a larger one changes no ranking
_BATCH_REACH = 4  # a fused function's winner serves batches this many times larger and smaller
_SIZES = re.compile(r"\d{1,9} \d{1,9} \d{1,9}")


class Key(NamedTuple):
    """What a result is for. Its file's name has the title, and a hash of the next three."""

    title: str
    architecture: Architecture
    case: str
    stated: str
    group: str
    sizes: str


class Result(NamedTuple):
    gpu: str
    sm: int
    case: str  # from case_of
    stated: str  # from stated_of
    group: str  # with `sizes`, its place in a table, where it guides similar cases
    sizes: str
    plan: str  # a label
    nanoseconds: float
    time: float  # when it was saved, in seconds since 1970


class UnreadableError(ValueError):
    pass


def folder() -> Path:
    return files.named_by("SOLDX_TUNING_DIR") or files.user_data() / "tuning"


def case_of(request: PlanRequest) -> str:
    """The problem and how its operands lie. Defaults go unsaid, so a new option changes no key."""
    spec = request.spec
    words = [spec.routine.name, spec.dtype.name, f"{spec.m}x{spec.n}x{spec.k}"]
    words += sorted(
        f"{field.name}={value}"
        for field in dataclasses.fields(Problem)
        if field.name in spec.routine.options
        and (value := getattr(spec, field.name)) != field.default
    )
    if by_rows := [a.name for a in spec.arguments if request.lies_by_rows(a)]:
        words.append(f"by_rows={'+'.join(by_rows)}")
    words += ["runtime_size"] * spec.has_runtime_size
    if request.embedded:
        words += ["execute", *(f"ld{s.letter}={s.ld}" for s in spec.slots if s.ld != s.default_ld)]
    return " ".join(words)


def stated_of(request: PlanRequest) -> str:
    """What the descriptor fixes of the plan."""
    spec = request.spec
    stated = {
        "execution": spec.execution,
        "threads": spec.threads,
        "problems": spec.batches_per_block,
        "blocks": spec.blocks_per_cluster,
        "tile": spec.tile_size,
    }
    return " ".join(f"{name}={value}" for name, value in stated.items() if value)


def key_of(request: PlanRequest) -> Key:
    title = f"{request.spec.routine.name}-{request.spec.m}"
    place = table.group_of(request), table.sizes_of(request)
    return Key(title, request.architecture, case_of(request), stated_of(request), *place)


def fused_key(digest: str, architecture: Architecture, batch: int, name: str = "") -> Key:
    """The name is only for people."""
    batch = min(batch, _FULL_BATCH)
    case, group = f"fused {digest}", f"fused {name}"
    return Key("fused", architecture, case, f"batch={batch}", group, f"{batch} 1 1")


def path_for(key: Key) -> Path:
    gpu = key.architecture.gpu
    hashed = json.dumps([gpu, key.architecture.code, key.case, key.stated]).encode()
    model = re.sub(r"\W+", "_", gpu, flags=re.ASCII)[:60]
    return folder() / f"{model}-{key.title}-{hashlib.sha256(hashed).hexdigest()[:16]}{SUFFIX}"


def _read(path: Path) -> Result | None:
    try:
        content = json.loads(path.read_bytes())
        if (found := content["format"]) == FORMAT:
            fields = {name: content[name] for name in Result._fields}
            typed = all(type(fields[name]) is kind for name, kind in Result.__annotations__.items())
            if typed and _SIZES.fullmatch(fields["sizes"]):
                return Result(**fields)
        problem = "is damaged" if found == FORMAT else f"has format {found!r}, and not {FORMAT}"
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        problem = f"cannot be read ({error.strerror})"
    except (ValueError, KeyError, TypeError, RecursionError):
        problem = "is damaged"
    raise UnreadableError(f"the tuning result {path} {problem}")


def check_replaceable(path: Path) -> None:
    """Raises if what lies there might be worth something to a person or to a later release."""
    try:
        _read(path)
    except UnreadableError as error:
        raise FileExistsError(
            f"{error}, so it is left as it is. Move it away, or set SOLDX_TUNING_DIR."
        ) from None


def save(key: Key, label: str, nanoseconds: float, time: float) -> Path:
    (_, architecture, *texts), path = key, path_for(key)
    if not architecture.gpu:
        raise ValueError("only times from a GPU can be saved")
    values = architecture.gpu, architecture.code, *texts, label, float(nanoseconds), float(time)
    result = Result._make(values)
    check_replaceable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    files.replace_text(path, json.dumps({"format": FORMAT, **result._asdict()}, indent=1) + "\n")
    return path


@remembered(1)
def results() -> dict[Path, Result]:
    """The latest first. They are read once, so that another process's tuning cannot come between
    a descriptor's traits and its source."""
    try:
        paths = sorted(folder().glob(f"*{SUFFIX}"))
    except OSError:
        return {}
    found = {}
    for path in paths:
        try:
            if result := _read(path):
                found[path] = result
        except UnreadableError as error:
            warnings.warn(f"{error}, so soldx ignores it.", stacklevel=1)
    return dict(sorted(found.items(), key=lambda item: -item[1].time))


def _of_case(architecture: Architecture, case: str) -> list[Result]:
    """From its own model of GPU. An architecture that names none, as for traits, takes any."""
    found = (r for r in results().values() if r.case == case and r.sm == architecture.code)
    return [result for result in found if architecture.gpu in ("", result.gpu)]


def _covering(request: PlanRequest, found: Iterable[Result]) -> list[Result]:
    """Those whose search covered all the plans that the request allows."""
    stated = set(stated_of(request).split())
    return [result for result in found if stated.issuperset(result.stated.split())]


def exact(request: PlanRequest) -> list[str]:
    """Labels that won this very case, the closest match first."""
    found = _covering(request, _of_case(request.architecture, case_of(request)))
    return [result.plan for result in sorted(found, key=lambda r: -len(r.stated.split()))]


def similar(request: PlanRequest) -> dict[str, str]:
    """Labels by sizes for its group, from any GPU of its architecture but rather from its own."""
    place = request.architecture.code, table.group_of(request)
    found = _covering(
        request, (r for r in reversed(results().values()) if (r.sm, r.group) == place)
    )
    found.sort(key=lambda result: result.gpu == request.architecture.gpu)
    return {result.sizes: result.plan for result in found}


def for_fused(key: Key) -> list[str]:
    """Labels that won for this function on a batch of about this size, the nearest first."""

    def distance(result: Result) -> float:
        low, high = sorted(int(each.sizes.split()[0]) for each in (result, key))
        return high / low if low else math.inf

    found = sorted(_of_case(key.architecture, key.case), key=distance)
    return [result.plan for result in found if distance(result) <= _BATCH_REACH]

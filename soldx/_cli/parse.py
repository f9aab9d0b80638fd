"""Reads descriptors from text. Nothing in the text is ever run.

    item      = [name "="] sum
    sum       = term {"+" term}
    term      = operator | "(" sum [","] ")"
    operator  = word ["(" [argument {"," argument} [","]] ")"]
    argument  = [word "="] (number | word | operator)

Every value is a word or a whole number, so quotes say nothing, and count as spaces. C++'s spelling
is turned into this one first.
"""

import inspect
import json
import re
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from .. import _operators, _options
from .._descriptor import Descriptor
from .._errors import DescriptorError, suggestion
from .pasted import respelt, without_comments

EXAMPLE = "Size(32) + Precision(f64) + Function(potrf)"

_NAMES = [*_operators.__all__, *_options.__all__]
OPERATORS = {name.lower(): getattr(_operators, name) for name in _NAMES if name != "Operator"}

_TOKEN = re.compile(r"(?:(?:soldx|np|numpy)\.(?=\w))?(\w+|\S)", re.IGNORECASE)
_CONTINUATION = re.compile(r"\\[ \t]*(?=[\r\n])")  # a backslash that ends a line
_QUOTES = "\"'`\u00b4\u201a\u201e"  # with Unicode's opening and closing quotes
# Windows-1252's quotes and spaces, which are no UTF-8 and stay escaped.
_QUOTES += "\udc82\udc84\udc8b\udc91\udc92\udc93\udc94\udc9b\udca0\udcab\udcad\udcb4\udcbb"
_NUMBER = re.compile(r"0|[1-9](?:_?[0-9]){0,18}")
_MAX_DEPTH = 3  # Descriptor(Block(BlockDim(...)))
_MAX_BRACKETS = 50  # round a sum
_MAX_SHOWN = 200  # characters of the text, in an error


class Item(NamedTuple):
    name: str | None
    descriptor: Descriptor


def _plain(character: str) -> str:
    if "\uff01" <= character <= "\uff5e":  # full width, as East Asian keyboards type it
        character = unicodedata.normalize("NFKC", character)
    category = unicodedata.category(character)
    if character in _QUOTES or category in ("Pi", "Pf", "Cf") or character.isspace():
        return " "
    return character


class _Parser:
    def __init__(self, text: str) -> None:
        plain = "".join(map(_plain, _CONTINUATION.sub("", without_comments(text))))
        self._tokens = _TOKEN.findall(respelt(plain))
        self._at = 0

    def _peek(self, ahead: int = 0) -> str:
        at = self._at + ahead
        return self._tokens[at] if at < len(self._tokens) else ""

    def _skip(self, token: str) -> bool:
        found = self._peek() == token
        self._at += found
        return found

    def _fail(self, wanted: str) -> NoReturn:
        found = repr(self._peek()[:_MAX_SHOWN]) if self._peek() else "the end"
        if "\udc80" <= self._peek() <= "\udcff":
            found = "a byte that is not UTF-8. Save the text as UTF-8"
        after = "".join(self._tokens[: self._at])[-40:]
        raise DescriptorError(
            f"expected {wanted} {f'after {after!r}' if after else 'at the start'}, but found "
            f"{found}. A descriptor looks like {EXAMPLE}."
        )

    def _word(self, wanted: str) -> str:
        if not (word := self._peek()).isidentifier():
            self._fail(wanted)
        self._at += 1
        return word

    def _label(self) -> str | None:
        if self._peek(1) != "=":
            return None
        word = self._word("a name")
        self._at += 1
        return word

    def item(self) -> Item:
        name, operators = self._label(), self._sum(0)
        while self._skip(",") or self._skip(";"):  # as after an item of a list
            pass
        if self._peek():
            self._fail("'+' or the end")
        return Item(name, Descriptor(*operators))

    def _sum(self, brackets: int) -> list[Any]:
        if brackets > _MAX_BRACKETS:
            raise DescriptorError("brackets are nested too deeply.")
        operators = self._term(brackets)
        while self._skip("+"):
            operators += self._term(brackets)
        return operators

    def _term(self, brackets: int) -> list[Any]:
        if not self._skip("("):
            return self._operator(1)
        operators = self._sum(brackets + 1)
        ended = self._skip(",")
        if not self._skip(")"):
            self._fail("')'" if ended else "'+' or ')'")
        return operators

    def _operator(self, depth: int) -> list[Any]:
        """A list, because `Descriptor(...)` holds any number."""
        words = [self._word("an operator")]
        while self._peek().isidentifier() and _key(*words) not in OPERATORS and len(words) < 3:
            words.append(self._word(""))  # as in "block dim"
        if _key(*words, self._peek()) in OPERATORS and self._peek():
            words.append(self._word(""))
        kind: Any = Descriptor if _key(*words) == "descriptor" else OPERATORS.get(_key(*words))
        if kind is None:
            names = [kind.__name__ for kind in OPERATORS.values()]
            near = suggestion(_key(*words), OPERATORS)
            for name in names:
                near = near.replace(repr(name.lower()), name)
            raise DescriptorError(f"{words[0][:_MAX_SHOWN]!r} is not an operator. {near}")
        if depth > _MAX_DEPTH:
            raise DescriptorError("operators are nested too deeply. Join them with '+'.")
        if self._peek() != "(" and not issubclass(kind, _operators.Execution):
            self._fail("'('")
        positional, named = self._arguments(depth) if self._skip("(") else ([], {})
        signature = inspect.signature(kind.__init__)
        try:
            signature.bind(None, *positional, **named)
        except TypeError as error:
            usage = ", ".join(list(signature.parameters)[1:])
            raise DescriptorError(f"{kind.__name__}({usage}): {error}.") from None
        if kind is not Descriptor:
            return [kind(*positional, **named)]
        if not all(isinstance(value, _operators.Operator) for value in positional):
            raise DescriptorError("Descriptor(...) holds only operators.")
        return positional

    def _arguments(self, depth: int) -> tuple[list[Any], dict[str, Any]]:
        positional, named = list[Any](), dict[str, Any]()
        while not self._skip(")"):
            label = (self._label() or "").lower()
            if label in named or (named and not label):
                raise DescriptorError("arguments with names must come last, and each only once.")
            values = self._value(depth)
            if label:
                named[label] = values[0] if len(values) == 1 else values
            else:
                positional += values
            if not self._skip(",") and self._peek() != ")":
                self._fail("',' or ')'")
        return positional, named

    def _value(self, depth: int) -> list[Any]:
        if _NUMBER.fullmatch(token := self._peek()):  # so "1,024" is refused, and not two numbers
            self._at += 1
            return [int(token)]
        if not token.isidentifier():
            self._fail("a word, or a whole number without sign, commas or leading zeros,")
        if self._peek(1) == "(" or self._peek(1).isidentifier():
            return self._operator(depth + 1)
        self._at += 1
        return [None if token.lower() == "none" else token]


def _key(*words: str) -> str:
    return "".join(words).replace("_", "").lower()


def parse(text: str) -> Item:
    """One descriptor, perhaps after `name =`."""
    return _Parser(text).item()


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Each with the number of its first line. An operator or a bracket left open joins two."""
    first, parts, last, open_brackets = 0, list[str](), "", 0
    lines = re.split(r"\r\n|\r|\n", without_comments(text.rstrip("\x1a")))
    for number, whole in enumerate(lines, 1):
        line = "".join(map(_plain, whole)).strip()
        if not line.strip(",; "):
            continue
        goes_on = last.endswith(("+", "=", "\\")) or line.startswith("+") or open_brackets > 0
        if parts and not goes_on:
            yield first, "\n".join(parts)
            parts, open_brackets = [], 0
        first = first if parts else number
        parts.append(last := line)
        open_brackets += line.count("(") - line.count(")")
    if parts:
        yield first, "\n".join(parts)


def _located(place: str, text: str) -> Item:
    try:
        item = parse(text)
        item.descriptor._complete("a descriptor")
    except DescriptorError as error:
        raise DescriptorError(f"{place}{error}") from None
    return item


def _is_file(argument: str) -> bool:
    try:
        return Path(argument).exists() and not Path(argument).is_dir()
    except (OSError, ValueError):  # no file can have such a name
        return False


def read(arguments: Sequence[str]) -> list[Item]:
    """Complete descriptors. An argument is one, or a file with one on each line, or '-'."""
    items = []
    for argument in arguments:
        if argument == "-" or _is_file(argument):
            data = sys.stdin.buffer.read() if argument == "-" else Path(argument).read_bytes()
            name = "standard input" if argument == "-" else argument
            text = data.decode(json.detect_encoding(data), "surrogateescape")
            found = [_located(f"{name}:{n}: ", statement) for n, statement in _statements(text)]
            if not found:
                raise DescriptorError(f"{name} holds no descriptor. Write one on each line.")
            items += found
        elif {"(", "{"}.isdisjoint(map(_plain, argument)):
            raise DescriptorError(
                f"{argument[:_MAX_SHOWN]!r} is neither a file nor a descriptor. Put a descriptor "
                f'in quotes, as in "{EXAMPLE}".'
            )
        else:
            place = f"{argument[:_MAX_SHOWN]!r}: " if len(arguments) > 1 else ""
            items.append(_located(place, argument))
    return items

"""Axis values as people type them, in a flag, a link or a field."""

import ast
import contextlib
import re
from collections.abc import Iterator

from . import units
from .axes import Axis, Choice, between, is_number
from .cases import as_value
from .errors import Refused
from .units import Value

_QUOTED = re.compile(r"""(["'])(.*)\1""")
_WORD = re.compile(r"""(["']).*?\1|[^\s,()\[\]]+(?: [KMG]i?\b)?""")


def _names(axis: Axis) -> list[str]:
    return [option for option in axis.options if isinstance(option, str)] if isinstance(axis, Choice) else []


def _is_open(text: str) -> bool:
    """Whether a comma after this would stand inside a list or in quotes."""
    if text.startswith(("'", '"')):
        return not _QUOTED.fullmatch(text)
    return text.startswith(("[", "(")) and text.count("[") + text.count("(") > text.count("]") + text.count(")")


def _parts(text: str, names: list[str]) -> Iterator[str]:
    """Split at commas, except those inside a list, in quotes or in one of the names."""
    pieces, longest = text.split(","), max((name.count(",") + 1 for name in names), default=0)
    while pieces:
        count = next((n for n in range(longest, 0, -1) if ",".join(pieces[:n]).strip() in names), 0)
        if not count:
            count = 1
            while count < len(pieces) and _is_open(",".join(pieces[:count]).strip()):
                count += 1
        if part := ",".join(pieces[:count]).strip():
            yield part
        del pieces[:count]


def _scalar(text: str) -> Value:
    quoted = _QUOTED.fullmatch(text)
    return quoted[2] if quoted else units.parse_value(text)


def _value(axis: Axis, text: str) -> Value:
    if text in _names(axis):
        return text
    if text.startswith(("[", "(")) and not (isinstance(axis, Choice) and len(_names(axis)) == len(axis.options)):
        with contextlib.suppress(ValueError, SyntaxError, RecursionError, MemoryError):
            return as_value(ast.literal_eval(_WORD.sub(lambda word: repr(_scalar(word[0])), text)))
        raise Refused(f"{axis.name} cannot be {text[:80]!r}. Write a list as in [64, 768].")
    return _scalar(text)


def read_value(axis: Axis, text: str) -> Value:
    return axis.accept(_value(axis, text.strip()))


def _range(axis: Axis, text: str) -> list[Value]:
    ends = [read_value(axis, end) for end in text.split("..") if end.strip()]
    if len(ends) != 2 or not all(map(is_number, ends)) or any(abs(end) > 2**64 for end in ends):  # type: ignore[arg-type]
        raise Refused(f"The range {text[:80]!r} cannot be read. Write it as in {axis.name}=1Ki..16Mi.")
    return between(axis, *sorted(ends))


def read_values(axis: Axis, text: str) -> list[Value]:
    """Values between commas. LOW..HIGH stands for both ends and some values between them."""
    values: list[Value] = []
    for part in _parts(text, _names(axis)):
        values += _range(axis, part) if ".." in part and not _names(axis) else [read_value(axis, part)]
    if not values:
        raise Refused(f"The sweep of {axis.name} has no values. List some, as in {axis.name}=1,2,4.")
    return values

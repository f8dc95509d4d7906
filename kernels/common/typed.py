"""Axis values as people type them, in a flag, a link or a field."""

import ast
import contextlib
import itertools
import re
from collections.abc import Callable, Iterator

from . import units
from .axes import Axis, Choice, between, is_number
from .cases import as_value
from .errors import Refused
from .units import Value

_QUOTED = re.compile(r"""(["'])(.*)\1""")
_WORD = re.compile(r"""(["']).*?\1|[^\s,()\[\]]+(?: [KMG]i?\b)?""")
_IN_THOUSANDS = re.compile(r"(?<![\w.,])[1-9]\d{0,2}(?:,\d{3})+(?![\w.]|,\d)")
_ZEROS_GROUP = re.compile(r"(?<=\d),(?=0\d\d(?![\w.]))")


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


def _holds_numbers(axis: Axis) -> bool:
    return not isinstance(axis, Choice) or all(map(is_number, axis.options))


def _without_thousands(text: str, is_one_number: Callable[[str], object]) -> str:
    """Commas also part values, as in 64,128. But no value starts with a zero, so 1,024 is one number."""

    def joined(found: re.Match[str]) -> str:
        return found[0].replace(",", "") if is_one_number(found[0]) or ",0" in found[0] else found[0]

    return _ZEROS_GROUP.sub("", _IN_THOUSANDS.sub(joined, text))


def _is_a_list(digits: str) -> bool:
    """Whether 64,128 or 100,200,300 is rather values that grow than one number, as 50,257 and 1,500 are."""
    parts = list(map(int, digits.split(",")))
    if any(one >= other for one, other in itertools.pairwise(parts)):
        return False
    are_powers = all(part.bit_count() == 1 for part in parts)
    return are_powers or (parts[0] >= 10 and (len(parts) > 2 or parts[1] % parts[0] == 0))


def as_printed(text: str) -> str:
    """For a field, where people copy the page's own 65,536. A list with spaces has no other use for a bare comma."""
    is_spaced = bool(re.search(r",\s+\S|\.\.", text))
    return _without_thousands(text, lambda digits: is_spaced or not _is_a_list(digits))


def read_value(axis: Axis, text: str) -> Value:
    if _holds_numbers(axis):
        text = _without_thousands(text, lambda _: True)
    return axis.accept(_value(axis, text.strip()))


def _range(axis: Axis, text: str) -> list[Value]:
    ends = [read_value(axis, end) for end in text.split("..") if end.strip()]
    if len(ends) != 2 or not all(map(is_number, ends)) or any(abs(end) > 2**64 for end in ends):  # type: ignore[arg-type]
        raise Refused(f"The range {text[:80]!r} cannot be read. Write it as in {axis.name}=1024..1e6.")
    return between(axis, *sorted(ends))


def read_values(axis: Axis, text: str) -> list[Value]:
    """Values between commas. LOW..HIGH stands for both ends and some values between them."""
    values: list[Value] = []
    if _holds_numbers(axis):
        text = _without_thousands(text, lambda _: False)
    for part in _parts(text, _names(axis)):
        values += _range(axis, part) if ".." in part and not _names(axis) else [read_value(axis, part)]
    if not values:
        raise Refused(f"The sweep of {axis.name} has no values. List some, as in {axis.name}=1,2,4.")
    return values


def assignment(flag: str, given: str) -> tuple[str, str]:
    axis, equals, value = given.partition("=")
    if not (equals and axis.strip() and value.strip()):
        raise Refused(f"{flag} cannot read {given!r}. Write it as AXIS=VALUE.")
    return axis.strip(), value

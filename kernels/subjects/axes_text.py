"""Axes and named cases as the Playground edits them: TOML, with numbers and lists as Python writes them too."""

import contextlib
import json
import math
import re
import tomllib
from typing import Any

from pydantic import ValidationError

from ..common import units
from ..common.cases import Sweep
from ..common.errors import Refused, first_problem
from ..common.units import Params
from ..schema.comparison import Comparison
from .comparison_file import as_lists

_NUMBER = r"\d[\d_]*(?:\.\d+)?(?:[eE][+-]?\d+)?(?:\s*(?:\*\*|\^)\s*\d+| ?[kKMG]i?)?(?![\w.])"
_TOKEN = re.compile(
    rf"""#.*|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|(?<![\w.])(?P<size>{_NUMBER}(?:\s*\*\s*{_NUMBER})*)|\w+|[()]"""
)
_PYTHON = {"True": "true", "False": "false", "(": "[", ")": "]"}


def _literal(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    written = json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    # Without a point, a float such as 1e+16 would be read back as a whole number.
    return written.replace("e", ".0e") if isinstance(value, float) and "." not in written else written


def _as_toml(token: re.Match[str]) -> str:
    if not token["size"] or re.match(r"0\d", token[0]):
        return _PYTHON.get(token[0], token[0])
    factors: list[Any] = [units.parse_value(each) for each in re.split(r"(?<!\*)\*(?!\*)", "".join(token[0].split()))]
    return token[0] if any(isinstance(each, str) for each in factors) else _literal(math.prod(factors))


def _table(text: str) -> dict[str, Any]:
    return tomllib.loads(_TOKEN.sub(_as_toml, text))


def _cause(error: Exception) -> str:
    return first_problem(error) if isinstance(error, ValidationError) else str(error)


def read_axes(text: str) -> Sweep:
    try:
        return Comparison(axes=as_lists(_table(text)), variants=[]).axes
    except (ValueError, RecursionError) as error:
        remedy = 'List the values, as in n = [256, 2**12, 1e6] or order = ["C", "F"].'
        raise Refused(f"The axes cannot be read: {_cause(error)}. {remedy}") from None


def read_parameters(text: str, variant: str) -> Sweep:
    try:
        return Comparison(axes=as_lists(_table(text)), variants=[]).axes
    except (ValueError, RecursionError) as error:
        remedy = "List the values of each on a line, as in block = [64, 256]."
        raise Refused(f"The parameters of {variant} cannot be read: {_cause(error)}. {remedy}") from None


def read_cases(text: str) -> list[Params]:
    """One a line."""
    try:
        cases = _table(text)
        for name, values in cases.items():
            if not isinstance(values, dict):
                raise ValueError(f"the values of {name!r} are not in braces")
        return Comparison(cases=[{"name": name, **values} for name, values in cases.items()], variants=[]).cases
    except (ValueError, RecursionError) as error:
        remedy = 'Write lines like "small" = { tokens = 512, hidden = 768 }.'
        raise Refused(f"The named sizes cannot be read: {_cause(error)}. {remedy}") from None


def _assignment(name: str, value: object) -> str:
    return f"{name if name.isascii() else _literal(name)} = {_literal(value)}"


def write_axes(axes: Sweep) -> str:
    return "\n".join(_assignment(name, values) for name, values in axes.items())


def rewrite_axes(text: str, axes: Sweep) -> str:
    """The text with these axes. Lines that say the same already, and comments, stay as the user typed them."""
    lines, before = [], read_axes(text)
    for line in text.splitlines():
        name, comment = line.partition("=")[0].strip(), "".join(re.findall(r"\s+#[^\"']*$", line))
        if name not in before or before[name] == axes.get(name):
            lines.append(line)
        elif name in axes:
            lines.append(_assignment(name, axes[name]) + comment)
    rewritten = "\n".join([*lines, *(_assignment(name, axes[name]) for name in axes if name not in before)])
    with contextlib.suppress(Refused):  # A list may go on over several lines.
        if read_axes(rewritten) == axes:
            return rewritten
    return write_axes(axes)


def write_cases(cases: list[Params]) -> str:
    def values(case: Params) -> str:
        return ", ".join(_assignment(axis, value) for axis, value in case.items() if axis != "name")

    return "\n".join(f"{_literal(case['name'])} = {{ {values(case)} }}" for case in cases)

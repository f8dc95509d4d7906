"""What a run's files, axes and charts are called."""

import re

from ..analysis.result import Result
from ..common import units
from ..common.cases import is_ordered
from ..subjects import subject_of

_LONGEST_USE = 60


def slug(words: str) -> str:
    return "-".join(re.findall(r"\w+", words.lower()))[:60].strip("-")


def file_stem(result: Result) -> str:
    return "-".join(filter(None, [slug(result.title), result.header.run]))


def chart_title(result: Result, heading: str) -> str:
    title = result.title
    return f"{title} {heading[0].upper()}{heading[1:]}" if title.endswith(("?", ".")) else f"{title}: {heading}"


def axis_title(result: Result, name: str) -> str:
    label = result.axes[name].label if name in result.axes else ""
    return name if label in ("", name) else f"{label} ({name})"


def _sizes(result: Result) -> str:
    """A comparison's axes have no labels, so the lines of its inputs that use them stand in."""
    told = [f"{axis} = {units.span(values)}" for axis, values in result.grid.axes.items() if is_ordered(values)]
    lines = result.header.inputs_code.splitlines() if result.request.comparison else []
    uses = [line.strip() for line in lines if set(re.findall(r"\w+", line)) & result.grid.axes.keys()]
    return " · ".join([*told, *(f"inputs such as {use}" for use in uses[:1] if len(use) <= _LONGEST_USE)])


def question(result: Result) -> str:
    return subject_of(result.request).question


def at_case(result: Result, case: int) -> str:
    return f" at {result.grid.name(case)}" if result.grid.axes else ""


def captions(result: Result, case: int | None = None) -> list[str]:
    """For a chart of this case, or of all."""
    sizes = _sizes(result) if case is None else ""
    return [" · ".join(filter(None, [sizes, result.what_ran(case)])), result.how_it_ran()]

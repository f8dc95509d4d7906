"""What a run's files and axes are called."""

import contextlib
import re
import textwrap

from ..analysis.result import Result
from ..model.errors import Refused
from ..subjects import subject_of


def slug(words: str) -> str:
    return "-".join(re.findall(r"\w+", words.lower()))[:60].strip("-")


def file_stem(result: Result) -> str:
    return "-".join(filter(None, [slug(result.title), result.header.run]))


def axis_title(result: Result, axis: str) -> str:
    """With what it counts. Only a comparison's code tells that, so there it quotes the first use."""
    with contextlib.suppress(Refused):  # A stored run may be of an experiment that has since been removed.
        if (label := subject_of(result.request).axis(axis).label) not in ("", axis):
            return f"{axis} · {label}"
    uses = (line for line in result.header.inputs_code.splitlines() if re.search(rf"\b{re.escape(axis)}\b", line))
    use = next(uses, "") if axis else ""
    return f"{axis}, as in {textwrap.shorten(use, 50, placeholder='…')}" if use else axis

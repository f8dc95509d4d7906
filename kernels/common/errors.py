"""The failures that users are meant to read."""

import difflib
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # Workers import this file, and have no pydantic.
    from pydantic import ValidationError


class Refused(Exception):
    """Bad input. The message is one line that names the cause and the remedy."""


def unknown(kind: str, name: object, known: Iterable[str]) -> Refused:
    choices = list(dict.fromkeys(known))
    nearest = difflib.get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return Refused(f"Unknown {kind} {str(name)[:80]!r}.{hint} Choose from: {', '.join(choices)}.")


def first_problem(error: "ValidationError") -> str:
    problem = error.errors()[0]
    place = ".".join(str(part + 1 if isinstance(part, int) else part) for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message

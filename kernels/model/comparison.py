"""A user's comparison, as its file holds it and a run stores it."""

import textwrap
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, field_validator

from .cases import as_value
from .units import Value

StoredValue = Annotated[Value, PlainValidator(lambda raw: as_value(raw)), PlainSerializer(lambda value: value)]


def tidy_code(code: str) -> str:
    """Remove a common indent but no line, so that errors name the user's own line numbers."""
    return textwrap.dedent(code.replace("\r\n", "\n").replace("\r", "\n")).rstrip()


class Snippet(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = Field(max_length=200)
    framework: str
    setup: str = ""
    code: str

    _tidy = field_validator("setup", "code")(tidy_code)
    _any_case = field_validator("framework")(lambda name: name.strip().lower())


class Comparison(BaseModel):
    model_config = ConfigDict(extra="forbid")

    title: str = Field(default="My comparison", max_length=500)
    check: bool = True
    inputs: str = ""
    sweep: list[str] = []
    axes: dict[str, list[StoredValue]] = {}
    cases: list[dict[str, StoredValue]] = []
    """Each has a `name`, and values that belong together."""
    variants: list[Snippet]

    _tidy = field_validator("inputs")(tidy_code)

"""A user's comparison, as its file holds it and a run stores it."""

import textwrap
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, field_validator

from ..common.cases import as_value
from ..common.units import Value

StoredValue = Annotated[Value, PlainValidator(lambda raw: as_value(raw)), PlainSerializer(lambda value: value)]
Tolerance = Annotated[float, Field(ge=0, le=1e6, allow_inf_nan=False)]
Check = bool | Literal["any-order", "shape"]


def tidy_code(code: str) -> str:
    """Remove a common indent but no line, so that errors name the user's own line numbers."""
    return textwrap.dedent(code.replace("\r\n", "\n").replace("\r", "\n")).rstrip()


class Snippet(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = Field(max_length=200)
    framework: str
    setup: str = ""
    code: str
    tolerance: Tolerance | None = None
    tune: dict[str, list[StoredValue]] = {}
    where: str = Field(default="", max_length=100_000)
    threads: int | None = Field(default=None, ge=1, le=1024)
    env: dict[str, str] = {}
    isolate: bool = False
    python: str = Field(default="", max_length=4096)

    _tidy = field_validator("setup", "code")(tidy_code)
    _any_case = field_validator("framework")(lambda name: name.strip().lower())

    @field_validator("tune", mode="before")
    @classmethod
    def _one_value_as_a_list(cls, tune: Any) -> Any:
        if not isinstance(tune, dict):
            return tune
        return {name: values if isinstance(values, list) else [values] for name, values in tune.items()}

    @field_validator("env", mode="before")
    @classmethod
    def _numbers_as_text(cls, env: Any) -> Any:
        """People write OMP_NUM_THREADS = 1."""
        if not isinstance(env, dict):
            return env
        return {name: str(int(value)) if isinstance(value, int) else value for name, value in env.items()}


class Comparison(BaseModel):
    model_config = ConfigDict(extra="forbid")

    title: str = Field(default="My comparison", max_length=500)
    check: Check = True
    tolerance: Tolerance | None = None
    compare: str = ""
    grad: list[str] | None = None
    """None for every floating array."""
    host: list[str] = []
    dtype: str = ""
    threads: int | None = Field(default=None, ge=1, le=1024)
    """These two apply unless the request has its own."""
    inputs: str = ""
    sweep: list[str] = []
    axes: dict[str, list[StoredValue]] = {}
    cases: list[dict[str, StoredValue]] = []
    """Each has a `name`, and values that belong together."""
    variants: list[Snippet]

    _tidy = field_validator("inputs", "compare")(tidy_code)

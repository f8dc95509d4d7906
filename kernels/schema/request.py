"""What to race. Pages and the command line both write one, and every run stores its own."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_serializer, field_validator

from ..common import method, units
from ..common.cases import Grid, Sweep
from ..common.errors import Refused, first_problem, unknown
from ..common.messages import Clock
from ..common.units import Params
from .backend import Backend
from .comparison import Comparison, StoredValue

MAX_BUDGET = 600
MAX_VALUES = 200
MAX_POINTS = 2000
MAX_PYTHONS = 8
MAX_CANDIDATES = 200
# A score is often a float32 mean, in which a drop of just the allowed size may come out a little larger.
_SCORE_ROUNDING = 1e-6
Failure = Literal["slower", "wrong", "error"]


class Line(NamedTuple):
    variant: str
    backend: Backend

    @property
    def written(self) -> tuple[str, str]:
        """The variant's name and the framework that it is written for."""
        return self.variant, self.backend.framework

    def in_environment(self, number: int) -> "Line":
        return Line(self.variant, self.backend.in_environment(number))


def pick_line(lines: Sequence[Line], choice: str) -> Line:
    """Read V or V@B. Either side may name a framework where the other names a device."""
    for line in lines:
        if line.variant == choice:
            return line
    variant, _, name = choice.rpartition("@")
    for line in lines:
        if line.variant == variant:
            wanted, backend = Backend.parse(name), line.backend
            if (wanted.covers(backend) or backend.covers(wanted)) and wanted.python in (0, backend.python):
                return line
    raise unknown("baseline", choice, (f"{line.variant}@{line.backend}" for line in lines))


class Python(BaseModel):
    """The interpreter of another environment."""

    model_config = ConfigDict(frozen=True)

    given: str
    path: str


class Candidate(BaseModel):
    """A file that defines ModelNew."""

    model_config = ConfigDict(frozen=True)

    name: str = Field(max_length=500)
    source: str
    folder: str = ""
    """Where it lay, for what it imports or compiles from there."""


class ModelFile(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str = Field(max_length=500)
    source: str
    sent_axes: dict[str, list[StoredValue]] | None = None
    """Those of a model that came from Python. Its source is then only for reading."""
    candidates: list[Candidate] = Field(default=[], max_length=MAX_CANDIDATES)
    """They race in place of the speed-ups."""


class Request(BaseModel):
    """Whatever is left empty, `plan.complete` fills in."""

    model_config = ConfigDict(allow_inf_nan=False, frozen=True)

    experiment: str = ""
    comparison: Comparison | None = None
    functions: Comparison | None = None
    """Those of a call from Python. Their code is only for reading: what ran was never stored."""
    model: ModelFile | None = None
    folder: str = ""
    """Where a comparison's paths and imports start. Empty for the runner's working folder."""
    variants: list[str] = []
    backends: list[Backend] = []
    pythons: list[Python] = Field(default=[], max_length=MAX_PYTHONS)
    """Every line runs in each of these, unless its variant names its own."""
    card: int = Field(default=0, ge=0, lt=100)
    fixed: dict[str, StoredValue] = {}
    sweep: dict[str, list[StoredValue]] = {}
    """Every combination is a case. An axis with no values gets its usual ones."""
    named_cases: dict[str, dict[str, StoredValue]] = {}
    """What each value of the axis `case` stands for."""
    baseline: str = ""
    dtype: str = ""
    threads: int | None = Field(default=None, ge=1, le=1024)
    tf32: bool = False
    clock: Clock = Clock.BATCH
    cache: Literal["warm", "cold"] = "warm"
    budget: float = Field(default=0.2, gt=0, le=MAX_BUDGET)
    timeout: float = Field(default=30, gt=0, le=86_400)
    margin: float = Field(default=0.03, gt=0, le=1)
    max_memory: int | None = Field(default=None, gt=0, lt=2**62)
    """Nothing whose peak in a call is above this many bytes, or is not known, is named best."""
    max_score_drop: float | None = Field(default=None, ge=0)
    """An approximate recipe is recommended only if the user's score falls by no more than this."""
    stop_early: bool = True
    quick: bool = False
    """Live started it, with few samples, while the page was being drawn."""
    explain: bool = False
    crossover: bool = False
    tune: bool = False
    """For an experiment, whose kernels otherwise run with their defaults. A user's variants are always tuned."""
    fail_if: list[Failure] = []
    seed: int = Field(default=0, ge=0, lt=2**32)

    @field_serializer("sweep", when_used="json")
    def _sweep_as_pairs(self, sweep: Sweep) -> list[tuple[str, list]]:
        """The axes' order numbers the cases, and tools feel free to sort the keys of a JSON object."""
        return list(sweep.items())

    @field_validator("sweep", mode="before")
    @classmethod
    def _sweep_from_pairs(cls, sweep: Any) -> Any:
        is_pairs = isinstance(sweep, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in sweep)
        return {str(axis): values for axis, values in sweep} if is_pairs else sweep

    @field_validator("max_memory", mode="before")
    @classmethod
    def _memory_from_text(cls, given: Any) -> Any:
        size = units.parse_bytes(str(given))
        if given is not None and size is None:
            raise Refused(f"The memory limit cannot be {str(given)[:80]!r}. Write a size such as 200MiB or 1.5GB.")
        return size

    @classmethod
    def of(cls, **fields: Any) -> "Request":
        try:
            return cls(**fields)
        except ValidationError as error:
            raise Refused(f"Bad {first_problem(error)}. Change it and run again.") from None

    def changed(self, **fields: Any) -> "Request":
        return self.of(**{**dict(self), **fields})

    def twin(self, line: Line, number: int = 1) -> Line | None:
        """The same line in that environment, where several are raced against each other."""
        count = len(self.pythons)
        return line.in_environment(number) if count > 1 and 0 < line.backend.python <= count >= number > 0 else None

    def base_environment(self, baseline: Line | None, choice: str) -> int:
        """The one in which each line has its own baseline. 0 where one line is the baseline of all, as it is when the
        user's `choice` names no environment."""
        names_one = not choice or Backend(choice.rpartition("@")[2]).python
        return baseline.backend.python if baseline and names_one and self.twin(baseline) else 0

    @property
    def candidates(self) -> list[Candidate]:
        return self.model.candidates if self.model else []

    @property
    def seeks_speed_ups(self) -> bool:
        return bool(self.model and not self.model.candidates)

    def fits(self, peak_bytes: int | None) -> bool:
        return self.max_memory is None or (peak_bytes is not None and peak_bytes <= self.max_memory)

    def keeps_score(self, score: float | None, as_written: float | None, is_exact: bool) -> bool:
        """An exact recipe whose score falls is not exact on the score's data, whatever the examples showed."""
        if score is None or as_written is None:
            return True
        allowed = math.inf if self.max_score_drop is None else self.max_score_drop
        if is_exact:
            allowed = max(self.max_score_drop or 0, method.SCORE_NOISE * abs(as_written))
        return as_written - score <= allowed + _SCORE_ROUNDING * abs(as_written)

    def written(self) -> Comparison | None:
        """What the user wrote, in a file or as functions."""
        return self.comparison or self.functions

    def variables(self) -> list[tuple[str, str]]:
        """The names and values under its variants' `env`."""
        return [pair for each in (self.comparison.variants if self.comparison else []) for pair in each.env.items()]

    def grid(self) -> Grid:
        return Grid(self.sweep, self.fixed, self.named_cases)

    def dtype_at(self, params: Params) -> str:
        return str(params.get("dtype", self.dtype))

    def dtypes(self) -> list[str]:
        return list(dict.fromkeys(map(self.dtype_at, self.grid().cases)))

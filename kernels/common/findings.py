"""What the check has found of one variant. The runner sends it to each step, and the worker sends it back updated."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal


@dataclass(frozen=True)
class _Between:
    """Bounds that pydantic enforces in the runner, written so that a worker need not import pydantic."""

    least: float
    most: float

    def __get_pydantic_core_schema__(self, source: Any, schema_of: Any) -> Any:
        return schema_of(source) | {"ge": self.least, "le": self.most}


Count = Annotated[int, _Between(0, 2**62 - 1)]
Amount = Annotated[float, _Between(0, 1e30)]


@dataclass
class ResultFacts:
    """What the check showed."""

    check: Literal["passed", "properties", "reference", "unchecked", "off"] = "unchecked"
    shares_input: bool | None = None
    contiguous: bool | None = None
    preallocated: bool = False
    crosses_bus: bool = False
    """It ran on a GPU, and an input or its result is on the host."""
    changes_inputs: bool = False
    order_kept: bool | None = None
    input_bytes: Count = 0
    output_bytes: Count = 0
    input_dtypes: list[str] = field(default_factory=list)
    """Those of a user's inputs, the one that names the point first."""
    setup_changes_inputs: bool = False
    returns_early: bool = False
    """Its result may not be ready when it returns, so each call is followed by a wait on it."""
    error_against: Literal["float64", "reference"] | None = None
    passing_input: str | None = None
    """An input that would pass the check as it is."""
    recast_input: str | None = None
    """An input that was made in half precision, and cast to the run's dtype like the rest."""
    answer_changes: bool = False
    reuses_answer: bool = False
    reuses_buffer: bool = False
    """It returns the same memory from every call, which its setup does not show and the reference does not do."""
    is_constant: bool = False
    """Of the reference: its answer does not follow its inputs, so nothing can be checked against it."""
    compiles_nothing: bool = False
    """It asks for torch.compile, and its call runs nothing that was compiled."""
    follows_inputs: bool = False
    """New values in its inputs' buffers changed its answer."""
    setup_s: Amount | None = None
    """How long its setup works on the inputs, where its answer rests on that."""
    least_tolerance: Amount | None = None
    """For an approximation, the one that would admit it."""
    worst_error: Amount | None = None
    """On a model's further examples."""
    cosine: Annotated[float, _Between(-1, 1)] | None = None
    top_agrees: Amount | None = None
    """For an approximate model: its first output's cosine similarity, and the share of rows whose top agrees."""
    cores_used: Amount | None = None
    """Where that is more than it was given."""
    weights_by: Literal["name", "seed"] | None = None
    """How a candidate got the model's weights."""
    fails_on: list[str] = field(default_factory=list)
    """The further inputs on which it differs from the reference, as worker/check/trials.py names them."""
    unchecked: dict[str, str] = field(default_factory=dict)
    """The parts whose values could not be compared, each with why: unstable, signs, random, reshaped or unmatched."""


@dataclass
class CallFacts:
    """What a call of a model does, beyond its time."""

    outside_share: Annotated[float, _Between(0, 1)] | None = None
    """Of its time, spent in no module."""
    unit: Literal["tokens", "samples"] | None = None
    count: Amount = 0
    """How many of those a call makes or takes, as the mean over the examples."""
    first_token_s: Amount | None = None
    text: str | None = None
    """What it generates from the first example when nothing guides it."""


@dataclass(frozen=True)
class CompilerStop:
    """A graph break or a recompile of torch.compile."""

    kind: Literal["graph break", "recompile"]
    file: str
    """The part of the user's code, such as model or setup, or else a file's name within its package."""
    line: Count
    code: str
    reason: str
    remedy: str = ""
    inside: str = ""
    """The library's file and line, where the user's line only leads there."""


@dataclass
class Touched:
    """The layers that one speed-up changed."""

    layers: Count
    of: Count
    """How many layers that run are of the kinds that it aims at."""
    modules: list[str] | None
    """The names of all that it changed, also of modules that only hold layers. None if it reaches the whole call."""


@dataclass
class Found:
    facts: ResultFacts = field(default_factory=ResultFacts)
    error: float | None = None
    """Of its result on the first draw."""
    approximate: str | None = None
    """Why the result is, if it is."""
    peak_bytes: int | None = None
    notes: list[str] = field(default_factory=list)

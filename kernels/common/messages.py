"""What a runner and a worker tell each other. Plain types, since a worker has no pydantic."""

import sys
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from .findings import CallFacts, CompilerStop, Found, ResultFacts, Touched
from .model_facts import ModelFacts
from .units import Params

Outcome = Literal[
    "ok", "approximate", "wrong", "unsupported", "skipped", "out_of_memory", "timeout", "crashed", "error"
]
TIMED = ("ok", "approximate")
AS_WRITTEN = "as written"
"""The variant that is a user's model, unchanged."""
JUDGE_ENDED = "The model's own process ended while it judged this result. Run it again, or at a smaller size."
"""A candidate's reason, for a fault that need not be its own."""
PASS = "pass"
PASSES = ("forward", "backward", "both")
STEP = "step"
"""The pass that only a model has."""
PASS_MEANINGS = {
    "forward": "forward, no gradients",
    "backward": "backward only",
    "both": "forward and backward",
    STEP: "training step",
}
MODE, TRAIN = "mode", "train"
"""An axis of a model with candidates. KernelBench judges a forward pass in train mode."""
OUTSIDE = "outside the modules"
"""Stands among a model's layers for what its call does around them, such as tokenising."""
LENT_PATH = "KERNELRACE_LENT_PATH"
"""Set for a worker in an environment that the user named. It holds what PYTHONPATH held, and boot.py reads it too."""
TURN_FILE = "turn"
"""In a case's folder. It says which turn is running, so that a crash or a hang is put down to the right variant."""
Answer = TypeVar("Answer")


class Clock(StrEnum):
    BATCH = "batch"
    EACH = "each"
    DEVICE = "device"

    @property
    def description(self) -> str:
        return {
            Clock.BATCH: "wall-clock time",
            Clock.EACH: "wall-clock time, one call at a time",
            Clock.DEVICE: "device time",
        }[self]

    @property
    def most_gpu_calls(self) -> int:
        """In one batch. CUDA's queue holds about a thousand launches, and the device clock queues them all first."""
        return 32 if self is Clock.DEVICE else 1000


@dataclass(frozen=True)
class WorkerSetup:
    """What cannot change during a worker's life. Lines with equal set-ups share a worker."""

    backend: str
    family: str
    device: str
    threads: int
    tf32: bool = False
    device_clock: bool = False
    own_defaults: bool = False
    """Frameworks keep the precision and the compiler's threads that a user's program gets, as a model needs."""
    python: str = sys.executable
    env: tuple[tuple[str, str], ...] = ()
    only_for: str = ""
    """The variant that has it to itself, if one does."""


@dataclass(frozen=True)
class Job:
    """One case of a subject, for a worker to load."""

    workload: str
    """The module in worker/workloads/ that knows this kind of subject."""
    subject: dict[str, Any]
    """All that this module needs to know of it."""
    params: Params
    dtype: str
    seed: int
    folder: str
    """Where the user's paths and imports start. Empty for code that is not the user's."""
    cache: str
    scratch: str
    """A folder that all the workers of this case share."""
    key: int = 0
    """Unless it is 0, the reference's answers lie there sealed with it. A candidate's worker is not given it."""
    free_bytes: int = 0
    """On its device, where a problem is to be refused if it needs more. Otherwise 0."""
    is_profiled: bool = False
    """Nothing is timed, so runtimes may record their own profiles."""


def runs_backward(params: Params) -> bool:
    return params.get(PASS) in ("backward", "both", STEP)


# What a worker sends back: one Done or Failure for each message, after any number of StillWorking.


@dataclass
class Done:
    answer: Any


@dataclass
class Failure:
    outcome: Outcome
    reason: str
    trace: str
    error: float | None
    """How far off a wrong result was."""
    lost_scratch: bool
    spoils_worker: bool


@dataclass
class StillWorking:
    """Starts the time limit anew."""

    is_compiling: bool = False
    new_limit: float | None = None


Reply = Done | Failure | StillWorking


@dataclass
class Changes:
    """What a user's code has done to its process."""

    could_affect_others: bool
    variables: dict[str, str]
    ran_with: dict[str, str]
    """All that differs from the worker's start."""
    replaced_in_the_harness: str | None
    modules: dict[str, str]


@dataclass
class Step:
    """How far a part of the check has come."""

    found: Found
    study_first: str | None = None
    """It is not over. Send Study with this trial to the reference's worker, and then Resume to this one."""


class Turn(NamedTuple):
    variant: str
    clock: Clock
    calls: int
    lead_in: int
    """Untimed calls before those."""


class Batch(NamedTuple):
    calls: int
    seconds: float
    cost: float
    """The wall time of the whole turn, with its untimed parts."""
    faults: tuple[int, int] | None = None
    each: tuple[float, ...] = ()
    """With several examples, the seconds of each. The calls are shared evenly among them."""


class OneCall(NamedTuple):
    seconds: float
    set_ups: int
    """The graphs that the variant has compiled, exported or recorded since its first call began."""


# What a runner asks, in the order of a worker's life. Each names the type of its answer.


class Message(Generic[Answer]):
    may_compile: ClassVar[bool] = False
    """Time in a compiler does not count against its limit."""


class MayCompile(Message[Answer]):
    may_compile = True


class ImportFramework(Message[None]):
    """The slow part of starting. It opens no device."""


class OpenDevice(Message[dict[str, Any]]):
    """Gives the fields of records.BackendFacts."""


@dataclass
class TimeEmptyCall(Message[float]):
    clock: Clock


@dataclass
class Load(MayCompile[None]):
    job: Job


@dataclass
class Enter(Message[None]):
    """Says what a name stands for in later messages, where that is more than the subject's variant of that name."""

    name: str
    variant: str
    parameters: Params = field(default_factory=dict)
    source: str = ""
    """A recipe's code."""


class Survey(MayCompile[ModelFacts]):
    pass


@dataclass
class UseExamples(MayCompile[None]):
    """From now on, variants are checked and timed on these examples of a model. They must be placed again."""

    numbers: tuple[int, ...]


@dataclass
class Place(Message[None]):
    """The inputs in new buffers, which start this far into a page. Every variant must then be built again."""

    offset: int


@dataclass
class FirstCall(MayCompile[float]):
    variant: str
    limit: float
    """For the call itself, from when its setup has ended."""


@dataclass
class CallOn(MayCompile[OneCall]):
    variant: str
    example: int


class ReportChanges(Message[Changes]):
    pass


@dataclass
class ListCompilerStops(Message[list[CompilerStop]]):
    """Gives those of a variant's first call, and of its calls on examples since."""

    variant: str


@dataclass
class ListTouched(Message[Touched]):
    """See `aims_at` and `shows_in_layers` in records.Entrant."""

    variant: str
    aims_at: list[str]
    shows_in_layers: bool


@dataclass
class Check(MayCompile[Step]):
    variant: str
    found: Found
    is_reference: bool
    is_thorough: bool


@dataclass
class Widen(MayCompile[Step]):
    """Runs the reference in float64."""

    found: Found


@dataclass
class Probe(MayCompile[Step]):
    variant: str
    found: Found


@dataclass
class Study(MayCompile[None]):
    trial: str


class Resume(MayCompile[Step]):
    pass


class FreeReference(Message[None]):
    pass


@dataclass
class Build(MayCompile[None]):
    variant: str
    facts: ResultFacts


@dataclass
class Rehearse(MayCompile[None]):
    variant: str


@dataclass
class WarmUp(Message[tuple[float, int]]):
    """Gives the wall time that one call takes up, and the most calls for a batch."""

    variant: str
    clock: Clock
    batch_seconds: float


@dataclass
class Time(Message[list[Batch]]):
    turns: list[Turn]
    core: int | None


@dataclass
class Review(Message[Step]):
    variant: str
    found: Found
    call_seconds: float
    is_first: bool


@dataclass
class Score(MayCompile[float]):
    """Gives the user's score of a model or its recipe."""

    variant: str


@dataclass
class Inspect(MayCompile[CallFacts]):
    variant: str


@dataclass
class TimeOnFreshMemory(Message[float | None]):
    variant: str
    usual_faults: float


@dataclass
class Profile(MayCompile[dict[str, Any]]):
    """Gives the fields of records.Profile."""

    variant: str


@dataclass
class Discard(Message[None]):
    """Frees what a variant that has left the race was holding."""

    variant: str


class ListPackages(Message[dict[str, dict[str, Any]]]):
    """Gives the fields of a records.Package for each that it has imported."""


class Unload(Message[None]):
    pass


@dataclass
class MeasureCeilings(Message[dict[str, Any]]):
    """Gives the fields of records.Ceilings."""

    dtypes: list[str]


class CheckDevice(Message[dict[str, float | str]]):
    """Gives each check's ratio, or why it has none."""


@dataclass
class CopyBesidePeers(Message[dict[str, float | str]]):
    size: int

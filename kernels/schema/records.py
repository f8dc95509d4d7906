"""The stored form of a run. A change that old files would not satisfy needs a new FORMAT and a migration."""

from datetime import UTC, datetime
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, TypeAdapter, model_validator

from ..common.cases import CASE
from ..common.findings import Amount, CallFacts, CompilerStop, Count, ResultFacts, Touched
from ..common.messages import TIMED, Clock, Outcome
from .backend import Backend
from .comparison import StoredValue
from .request import MAX_POINTS, Line, Request

FORMAT = 4
RUN_ID = r"^[0-9A-Za-z][0-9A-Za-z-]{0,63}$"

Status = Literal["waiting", "running", "done", "stopped", "interrupted", "failed"]
Stage = Literal["heat", "final", "rematch"]
"""A rematch races a tuning's best configuration against its first, to give the gain."""
Seconds = Annotated[float, Field(ge=1e-12, le=1e9)]
Rate = Annotated[float, Field(ge=1, le=1e30)]


class Stored(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Sample(NamedTuple):
    block: Count
    round: Count
    calls: Annotated[int, Field(ge=1, lt=2**31)]
    seconds: Seconds
    visit: Count = 0
    """Blocks of one visit were timed one after another. Other cases may have come between two visits."""
    faults: tuple[Count, Count] | None = None
    """The page faults of all its calls, where the system counts them: in the process, and in the calling thread."""
    each: tuple[Seconds, ...] = ()
    """With several examples, the seconds of each, in the order of their record. They share the calls evenly."""


class Machine(Stored):
    cpu: str
    cores: int
    memory_bytes: Count
    gpus: list[str]
    driver: str | None
    system: str
    versions: dict[str, str]


class Source(Stored):
    variant: str
    framework: str
    code: str
    support: list[str] = []


class CaseWork(Stored):
    shapes: str
    bytes_moved: Amount
    flops: Amount


class Header(Stored):
    format: int = FORMAT
    run: str = Field(pattern=RUN_ID)
    created: AwareDatetime = Field(gt=datetime(1970, 1, 1, tzinfo=UTC), lt=datetime(3000, 1, 1, tzinfo=UTC))
    """Within what every system can show as local time."""
    title: str
    request: Request
    machine: Machine
    palette: list[str]
    """Every variant's name, selected or not, so that each keeps its colour from run to run."""
    sources: list[Source]
    inputs_source: list[str] = []
    """The definitions that make an experiment's inputs."""
    reference_source: list[str] = []
    """Those of its reference, the last of which is named `reference`."""
    exact: bool = False
    """Its values are only moved, so they are checked with no tolerance."""
    inputs_code: str = ""
    """The user's code that makes the inputs."""
    notes: list[str] = []
    check: Literal["values", "any-order", "shape"] = "values"
    differentiated: list[str] | None = None
    tolerance: Amount | None = None
    """In place of the dtype's own."""
    on_host: list[str] = []
    dtype_axis: str = ""
    """The axis that gives the data's dtype, where the run's does not."""
    work: list[CaseWork] = []
    """One for each case. Empty for a user's code, whose work is not known beforehand."""

    @model_validator(mode="after")
    def _cases_agree(self) -> Self:
        grid = self.request.grid()
        if not 0 < grid.count <= MAX_POINTS or len(self.work) not in (0, grid.count):
            raise ValueError("the cases do not match the sweep")
        if grid.named and any(name not in grid.named for name in grid.sweep.get(CASE, [grid.fixed.get(CASE)])):
            raise ValueError("a named case has no values")
        return self


class BackendFacts(Stored):
    kind: Literal["backend"] = "backend"
    name: Backend
    available: bool
    device: str | None = None
    software: bool = False
    reason: str | None = None
    note: str | None = None
    no_gpu_found: bool = False
    """It ran on the CPU because its framework found no GPU to try."""
    version: str | None = None
    threads: int | None = None
    tf32: bool | None = None
    gpu_uuid: str | None = Field(default=None, exclude=True)
    empty_call_s: Seconds | None = None
    fault_s: Seconds | None = None
    """What one page fault costs."""
    python: str | None = None
    """The interpreter as the user gave it, unless it is the one that runs Kernel Race."""
    versions: dict[str, str] = {}
    """In such an interpreter: of Python, NumPy and the frameworks, and of any package that differs between them."""

    @property
    def label(self) -> str:
        return f"{self.name.plain} (software renderer)" if self.software else self.name.plain


class Lineup(Stored):
    kind: Literal["lineup"] = "lineup"
    lines: list[Line]
    reference: Line | None = None
    """Whose result the others are checked against, whether or not it races. None where the subject has its own."""
    backward_reference: Line | None = None
    """The same in backward passes, which not every framework can run."""


class Measured(Stored):
    """A later one for the same line and case takes its place."""

    kind: Literal["point"] = "point"
    line: Line
    case: Count
    """An index into the request's cases, or the number of an added one."""
    outcome: Outcome = "ok"
    reason: str | None = None
    clock: Clock | None = None
    """What timed it."""
    first_call_s: Seconds | None = None
    facts: ResultFacts = Field(default_factory=ResultFacts)
    error: Amount | None = None
    peak_bytes: Count | None = None
    on_fresh_memory: Rate | None = None
    """How many times as long a call took once malloc had given its temporaries back. Only where that could matter."""
    configuration: dict[str, StoredValue] = {}
    """The values of its parameters."""
    ran_with: dict[str, str] = {}
    """The settings in which it differs from the run's."""
    own_worker: bool = False
    compiles: Count | None = None
    """For a recipe: how many of its examples made it compile, export or record a graph."""
    any_shape: bool | None = None
    """Whether a recipe takes a new shape without a new set-up. None where that was not seen."""
    score: float | None = None
    """The user's, of a model or a recipe."""
    call: CallFacts | None = None
    compiler_stops: list[CompilerStop] = []
    touched: Touched | None = None
    """For a recipe of one speed-up."""
    notes: list[str] = []
    samples: list[Sample] = []

    @model_validator(mode="after")
    def _timed_has_samples(self) -> Self:
        if self.outcome in TIMED and not self.samples:
            raise ValueError(f"an {self.outcome} point has no samples")
        return self


class MoreSamples(Stored):
    """From a later visit to a point."""

    kind: Literal["samples"] = "samples"
    line: Line
    case: Count
    samples: list[Sample]


class Retrial(Stored):
    """A line that seemed slower was timed again in fresh workers, from this block on."""

    kind: Literal["retrial"] = "retrial"
    line: Line
    case: Count
    first_block: Count


class Entrant(Stored):
    """What competes in a tournament: a configuration, a recipe or a candidate."""

    line: Line
    """Its name, which is only shown, and its backend."""
    variant: str
    """The subject's variant that it runs."""
    parameters: dict[str, StoredValue] = {}
    steps: list[str] = []
    """The speed-ups in a recipe."""
    source: str = ""
    """A recipe's code."""
    own_process: bool = False
    is_static: bool = False
    """It is known to need a new set-up for every new shape."""
    expected_setup_s: Amount = 0
    """A rough guess, above 0 only for a slow set-up such as a compile."""
    aims_at: list[str] = []
    """For a recipe of one speed-up, the kinds of work that it is for. Empty for all."""
    shows_in_layers: bool = False
    """What it changes can be read off the model's layers. Otherwise it reaches all that it aims at."""


class Placing(Stored):
    """How one line did in one heat."""

    line: Line
    outcome: Outcome = "ok"
    reason: str | None = None
    is_doubted: bool = False
    """Its result was right, but the check left a doubt or could not compare all of it."""
    is_static: bool = False
    """Every new shape costs it a new set-up."""
    peak_bytes: Count | None = None
    score: float | None = None
    setup_s: Amount = 0
    """What its set-up and its first call on each example took beyond later calls."""
    samples: list[Sample] = []


class Heat(Stored):
    """One step of a tournament. analysis/tournament.py derives the finalists and the best from these."""

    kind: Literal["heat"] = "heat"
    case: Count
    line: Line | None = None
    """The line whose configurations compete. None for a model's recipes or candidates."""
    entered: list[Entrant] = []
    """The entrants that join the tournament with this step."""
    stage: Stage = "heat"
    placings: list[Placing] = []
    is_last: bool = False
    """The tournament ran to its end."""


class ExampleShapes(Stored):
    number: Count
    shapes: str
    size: Count
    """The number of values in its tensors."""


class Examples(Stored):
    """What a model was checked and timed on at one case. Their values are the user's data, and are never stored."""

    kind: Literal["examples"] = "examples"
    case: Count
    items: list[ExampleShapes] = Field(min_length=1)
    """Those that heats use come first."""
    are_given: bool
    """Otherwise they are draws of get_inputs."""


class AddedCase(Stored):
    """A further value of the one swept axis. It is numbered after the request's cases."""

    kind: Literal["case"] = "case"
    case: Count
    value: int | float
    work: CaseWork | None = None


class Conditions(Stored):
    """What else the machine did while one case was sampled."""

    kind: Literal["conditions"] = "conditions"
    case: Count
    seconds: Amount
    other_cpu_seconds: Amount
    other_gpu_processes: Count = 0
    throttled_by: list[str] = []


class Modules(Stored):
    """The user's own modules that the code imported, each with the SHA-256 of its file."""

    kind: Literal["modules"] = "modules"
    hashes: dict[str, str]


class Package(Stored):
    origin: str
    """Its folder or file."""
    place: str
    """A hash of that, which an export keeps."""
    content: str
    """A framework's version, or else the SHA-256 of its files."""
    is_users: bool
    """It did not come from a package index."""
    is_lent: bool
    """The environment lacks it, so it came from the comparison's folder or PYTHONPATH."""


class Packages(Stored):
    """What the code imported in one of the run's Python environments."""

    kind: Literal["packages"] = "packages"
    environment: Count
    packages: dict[str, Package]


class Step(Stored):
    name: str
    share: Amount


class Copy(Stored):
    inside: str
    broadcast: bool
    bytes: Count


class Layer(Stored):
    name: str
    """Empty for the model itself."""
    kind: str
    shapes: list[list[Count]]
    calls: Count
    seconds: Amount
    """Its own, in one call of the model."""
    backward_s: Amount = 0
    """The part of that which is its backward pass."""
    definition: str = ""
    """Code that builds it, for one of torch's."""


class Operator(Stored):
    """All calls of one operator or kernel in one call of a variant, or the time between operators."""

    name: str
    kind: str
    """One of those in common/work.py."""
    phase: Literal["forward", "backward", "optimizer"] = "forward"
    calls: Amount
    seconds: Amount
    fuses: list[str] = []
    """For a compiled kernel, the kinds of the operators that it came from."""


class Demand(Stored):
    """What one kind of work asks of the device in one call."""

    flops: Amount
    bytes_moved: Amount
    bytes_touched: Amount
    """Each buffer counted once, which tells whether they fit a cache."""


class Timeline(Stored):
    """One profiled call."""

    names: list[str]
    spans: list[tuple[Count, Count, Count, bool]]
    """Each has the place of its name, its start and its length in nanoseconds, and whether it ran on a GPU."""

    @model_validator(mode="after")
    def _spans_have_names(self) -> Self:
        if any(span[0] >= len(self.names) for span in self.spans):
            raise ValueError("a span has no name")
        return self


class Profile(Stored):
    flops: Amount | None = None
    work: list[Operator] = []
    """The mean over the examples, without the profiler's own cost."""
    plain_s: Seconds | None = None
    """The least time of a call beside that work, with no profiler."""
    demands: dict[str, Demand] = {}
    timeline: Timeline | None = None
    layers: list[Layer] = []
    whole_s: Seconds | None = None
    """A call's time beside those of its layers."""
    peak_bytes: Count | None = None
    calls: Count | None = None
    operators: list[Step] = []
    gpu_kernels: list[Step] = []
    hidden_copies: list[Copy] = []
    asked_copies: list[Copy] = []
    """Those of operators that are called in order to copy."""
    host_waits: list[str] = []
    failure: str | None = None


class Explained(Stored):
    kind: Literal["explained"] = "explained"
    line: Line
    case: Count
    profile: Profile


class Ceilings(Stored):
    kind: Literal["ceilings"] = "ceilings"
    backend: Backend
    launch_s: Seconds
    copy_rates: list[tuple[Count, Rate]] = Field(min_length=1)
    """Bytes read plus written by one copy, and those bytes per second."""
    flop_rates: dict[str, Rate]


class NoCeilings(Stored):
    kind: Literal["no ceilings"] = "no ceilings"
    backend: Backend
    reason: str


Record = Annotated[
    BackendFacts
    | Lineup
    | Measured
    | MoreSamples
    | Retrial
    | Heat
    | Examples
    | AddedCase
    | Conditions
    | Modules
    | Packages
    | Explained
    | Ceilings
    | NoCeilings,
    Field(discriminator="kind"),
]
RECORD: TypeAdapter[Record] = TypeAdapter(Record)


class State(Stored):
    status: Status
    message: str = ""
    progress: float = 0
    owner: tuple[int, float] | None = None
    """The runner's process number and start time, by which a reader can tell that it has died."""

    @property
    def active(self) -> bool:
        return self.status in ("waiting", "running")


class Notes(Stored):
    label: str = ""
    note: str = ""
    imported: bool = False
    baseline: str = ""
    view: str = ""
    case: str = ""
    """These three are as its sender saw an imported run, which opens that way."""


class Run(Stored):
    header: Header
    state: State
    notes: Notes
    records: list[Record]
    unreadable_lines: Count = 0

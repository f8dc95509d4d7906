"""What planning, the runner and the reports need to know of whatever is raced."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..common import units
from ..common.axes import Axis
from ..common.cases import CASE, Sweep
from ..common.errors import Refused, unknown
from ..common.units import Params, Value
from ..experiment import Work
from ..schema.records import Entrant, Header, Measured, Source
from ..schema.request import Line, Request

_LONGEST_SUMMARY = 90
Written = tuple[str, str]
"""A variant's name and its framework."""


class ScriptParts(NamedTuple):
    """A run's code as an exported script runs it."""

    inputs: str
    variants: dict[Written, str]
    compare: str = ""
    """It, and each variant, defines `call`."""


@dataclass(frozen=True)
class Outline:
    """What one case takes, known without allocating it."""

    shapes: list[tuple[int, ...]]
    work: Work
    exact: bool
    """Its reference needs no more precision than its inputs have."""
    backward: bool


def shortened(summary: str) -> str:
    return summary if len(summary) <= _LONGEST_SUMMARY else f"{summary[:_LONGEST_SUMMARY]}…"


def set_by_cases(axis: str) -> Refused:
    return Refused(f"{axis} gets its values from the named cases. Choose among those with the axis {CASE}.")


class Subject(ABC):
    own_code: bool
    """The user's code needs permission to run, and workers that nothing else has used."""
    workload: str
    """The module in worker/workloads/ that runs it."""
    search = ""
    """The module in runner/searches/ that says who competes against a model. Empty where all variants just race."""
    own_defaults = False
    """See WorkerSetup. Otherwise all frameworks are held to the same precision, so that their race is fair."""
    keeps_builds = False
    """A variant is set up once at a case, and not again for each block's buffers."""
    hides_answers = False
    """The reference's answers are sealed on disk, since some variants are not trusted."""
    setup_seconds: float = 5
    """How much longer than a call the user's inputs or setup may take."""
    why_not_again = ""
    """Why a stored run of it cannot be run again, added to or made a script."""
    source_note = ""
    """What a reader of its sources needs to be told."""

    @property
    def question(self) -> str:
        """What it asks, where its title does not say."""
        return ""

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def for_worker(self, only_for: str) -> dict[str, Any]:
        """`only_for` is the variant that has this worker to itself, if one does."""

    @abstractmethod
    def variants(self) -> list[Written]:
        """In the order written."""

    @abstractmethod
    def axes(self) -> Mapping[str, Axis]:
        """All that can be set or swept, `dtype`, `case` and `pass` among them."""

    @abstractmethod
    def held(self, variants: list[str]) -> Params:
        """The axes that every case has, each at the value that it is held at unless the request says otherwise."""

    @abstractmethod
    def usual_sweep(self) -> Sweep: ...

    @abstractmethod
    def named_cases(self) -> dict[str, Params]: ...

    @abstractmethod
    def choose(self, request: Request) -> tuple[list[str], list[str]]:
        """The request's variants and backends, with what it leaves open filled in. Its cases are complete."""

    @abstractmethod
    def sources(self) -> list[Source]: ...

    @abstractmethod
    def header_fields(self, request: Request) -> dict[str, Any]:
        """What else a run stores of it."""

    @abstractmethod
    def script_parts(self, header: Header, points: list[Measured]) -> ScriptParts:
        """From the source that the run stored."""

    def summary(self, source: Source) -> str:
        """What a variant does, in a line: its code in backticks, or a sentence."""
        lines = (line.strip() for line in source.code.splitlines())
        code = "; ".join(line for line in lines if line and not line.startswith("#"))
        code = re.sub(r"([:,(\[{]); ", r"\1 ", code)
        return units.quoted(shortened(code))

    def require_sound(self) -> None:
        """Raises Refused if it cannot be planned."""
        return

    def has_score(self) -> bool:
        return False

    def usual_settings(self) -> tuple[str, int | None]:
        """The dtype and the threads of a request that names none."""
        return "float32", None

    def reference(self, backward: bool) -> Written | None:
        """The variant that the others are checked against, unless the subject has a reference of its own."""
        return None

    def setup_reads(self, variant: Written) -> set[str]:
        """The names that a variant's setup uses."""
        return set()

    def entrant(self, line: Line) -> Entrant:
        """What a line runs, unless a search made the line."""
        return Entrant(line=line, variant=line.variant)

    def stays(self, line: Line, baseline: Line) -> bool:
        """Whether it races in every heat of a model's tournament, as the model does."""
        return False

    def own_worker(self, variant: Written) -> tuple[int | None, Mapping[str, str]] | None:
        """The threads and the environment variables of a variant that asks for a worker of its own."""
        return None

    def configurations(self, variant: Written, device: str, params: Params, dtype: str) -> list[Params]:
        """Those that apply at this case, the default first. None for a variant without parameters."""
        return []

    def is_candidate(self, variant: str) -> bool:
        """Whether it is a rewrite of a model, which must be a drop-in for it and is trusted with nothing."""
        return False

    def python_of(self, variant: Written) -> str:
        """The interpreter of a variant that names its own."""
        return ""

    def why_not(self, variant: Written, backend: str, params: Params, dtype: str) -> str | None:
        """Why this variant has nothing to run at this case."""
        return None

    def outline(self, params: Params, dtype: str) -> Outline | None:
        return None

    def axis(self, name: str) -> Axis:
        if name in (axes := self.axes()):
            return axes[name]
        if name in next(iter(self.named_cases().values()), {}):
            raise set_by_cases(name)
        raise unknown("axis", name, axes)

    def usual_values(self, name: str) -> list[Value]:
        return self.usual_sweep().get(name) or self.axis(name).usual_sweep()

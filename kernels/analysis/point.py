"""One line at one case of a stored run."""

from dataclasses import dataclass, field

from ..common.messages import TIMED, Outcome, runs_backward
from ..common.units import Params
from ..schema.records import Entrant, Measured, Profile
from ..schema.request import Line
from . import stats
from .tuned import Tuned

_IN_WORDS = {"wrong": "wrong result", "unsupported": "cannot run", "timeout": "timed out", "error": "failed"}


def in_words(outcome: Outcome) -> str:
    return _IN_WORDS.get(outcome, outcome.replace("_", " "))


@dataclass(eq=False)
class Point:
    measured: Measured
    case: int
    """Its place among the result's cases, where added ones stand in order. `measured` has the stored number."""
    params: Params
    latency: stats.Estimate | None
    profile: Profile | None
    ratio: stats.Estimate | None = None
    verdict: str | None = None
    tuned: Tuned | None = None
    entrant: Entrant | None = None
    """For a recipe or a candidate."""
    setup_s: float = 0
    is_confirmed: bool = True
    """False for an entrant that was in no final, whose samples may flatter it."""
    fits: bool = True
    """Its peak memory is known to be within the run's limit, if there is one."""
    has_constant_reference: bool = False
    """What it was checked against gives the same answer on every input."""
    ratios: dict[Line, stats.Estimate | None] = field(default_factory=dict, repr=False)
    """Those to other lines that have been asked for, since a page asks for each many times."""

    @property
    def line(self) -> Line:
        return self.measured.line

    @property
    def outcome(self) -> Outcome:
        return "error" if self.measured.outcome in TIMED and not self.latency else self.measured.outcome

    @property
    def outcome_in_words(self) -> str:
        return "checked only" if self.was_only_checked else in_words(self.outcome)

    @property
    def reason(self) -> str | None:
        return None if self.outcome == "ok" else self.measured.reason or "It has too few samples for an interval."

    @property
    def is_approximate(self) -> bool:
        return self.outcome == "approximate"

    @property
    def can_win(self) -> bool:
        return self.fits and not self.is_approximate and not (self.has_constant_reference and self.entrant)

    @property
    def was_only_checked(self) -> bool:
        """It ran on a backend that gives no times, such as Triton's interpreter."""
        return self.outcome == "unsupported" and self.measured.facts.check != "unchecked"

    @property
    def check(self) -> str:
        """A result with a part that could not be compared has not passed."""
        facts = self.measured.facts
        return (
            "properties"
            if (facts.unchecked or self.has_constant_reference) and facts.check == "passed"
            else facts.check
        )

    @property
    def doubts(self) -> list[str]:
        """The kinds of warning that its own check raised."""
        facts = self.measured.facts
        found = {
            "other_inputs": facts.fails_on,
            "unchecked_part": facts.unchecked,
            "reused_answer": facts.reuses_answer,
            "reused_buffer": facts.reuses_buffer and not facts.reuses_answer,
            "constant_output": self.has_constant_reference,
            "nothing_compiled": facts.compiles_nothing,
        }
        return [kind for kind, holds in found.items() if holds]

    @property
    def has_failed(self) -> bool:
        """It was tried, and gave no result."""
        return self.outcome in ("error", "crashed", "timeout", "out_of_memory")

    @property
    def timing(self) -> stats.Estimate:
        """For a point that is known to have a time."""
        assert self.latency
        return self.latency

    @property
    def ran_with(self) -> str:
        return ", ".join(f"{name} = {value}" for name, value in self.measured.ran_with.items())

    @property
    def is_view(self) -> bool:
        facts = self.measured.facts
        return bool(facts.shares_input) and not facts.changes_inputs and not runs_backward(self.params)

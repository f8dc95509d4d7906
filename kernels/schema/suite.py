"""The stored form of a suite: many problems, each judged in a run of its own."""

from typing import Any

from pydantic import AwareDatetime, BaseModel, Field

from ..common.findings import Amount, Count
from .records import FORMAT, State

SUITE_ID = r"^suite-[0-9a-f]{12}$"


class Asked(BaseModel):
    """Asking the same again resumes."""

    problems: str
    candidates: str
    """Both are absolute paths."""
    sets: list[str] = []
    """Each is AXIS=VALUE, for the problems that have that axis."""
    settings: dict[str, Any] = {}
    """Fields of every problem's request."""


class Verdict(BaseModel):
    """Derived from a problem's run. It is kept, since reading hundreds of runs would take a page half a minute."""

    why_not_judged: str = ""
    right: Count = 0
    best: str | None = None
    speed_up: Amount | None = None
    sure_speed_up: Amount | None = None
    """The low end of that one's range, and at most 1 unless it is surely faster."""
    rejections: dict[str, Count] = {}
    """How many candidates met each reason."""
    warning: str = ""
    """What the machine did that could change that speed-up."""
    machine: str = ""
    was_cut_short: bool = False
    """By a fault of the judging itself, so the next resume tries again."""


class Problem(BaseModel):
    name: str
    digest: str
    """Of its files and its candidates'."""
    candidates: Count
    run: str | None = None
    verdict: Verdict | None = None
    """None while it is still to be judged."""

    @property
    def is_judged(self) -> bool:
        return bool(self.verdict and not self.verdict.why_not_judged)


class Suite(BaseModel):
    format: int = FORMAT
    id: str = Field(pattern=SUITE_ID)
    created: AwareDatetime
    title: str
    asked: Asked
    state: State
    problems: list[Problem] = []
    without_a_problem: list[str] = []
    """Candidates' files."""

"""One variant at one case, with what a trial needs in order to run it and compare its answers."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Concatenate, ParamSpec, TypeVar

from ...common.findings import Found
from ...common.messages import JUDGE_ENDED
from ..values.answers import Answer
from ..workloads.workload import CannotRun, Workload
from . import rulings
from .comparing import Match, Rules
from .first_variant import FirstVariant
from .judging import Terms, rough_error
from .observations import Observation
from .references import QUESTION, RULING, About, Reference
from .staging import Staged, stage
from .values import Grade

_Asked = ParamSpec("_Asked")
_Given = TypeVar("_Given")
Steps = Generator[str, None, _Given]
"""It yields the name of a trial whenever it needs the reference to be studied there, which another worker may do."""
Observing = Iterator[str | Observation]
"""Such names, and between them what a trial sees."""


@dataclass
class Trying:
    workload: Workload
    reference: Reference
    about: About
    variant: str
    found: Found
    checked: Answer | None = None
    """Its first answer, unless its worker has been replaced since."""
    staged: Staged | None = None
    """The build that is timed, just after a call."""
    call_seconds: float = 0
    is_first_stay: bool = True

    @property
    def is_drop_in(self) -> bool:
        return bool(self.workload.drop_in_inputs(self.variant))

    @property
    def rules(self) -> Rules:
        mode, tolerance, is_exact = self.workload.check_of(self.variant)
        skipped = self.found.facts.unchecked
        return Rules(self.about.precision, tolerance, mode, is_exact, skipped, is_drop_in=self.is_drop_in)

    @property
    def terms(self) -> Terms:
        rules = self.rules
        return Terms(
            reference="the model" if self.is_drop_in else self.about.name,
            precision=rules.precision,
            tolerance=rules.tolerance,
            compares_values=rules.mode != "shape",
            own_code=self.workload.own_code,
            is_reference=self.variant == self.about.name,
            has_state=self.about.script.has_state,
            drop_in_inputs=self.workload.drop_in_inputs(self.variant),
        )

    @property
    def rough_error(self) -> float:
        return rough_error(self.found, self.terms)

    def stage(self, trial: str, afresh: bool = False, label: str = "") -> Staged:
        values, afresh = self.reference.values(trial), afresh or self.about.script.remembers
        return stage(self.workload, self.variant, trial, values, self.found.facts, afresh, label)

    def ask(
        self, ruling: Callable[Concatenate[Reference, _Asked], _Given], *args: _Asked.args, **kwargs: _Asked.kwargs
    ) -> Steps[_Given]:
        """A candidate's worker may not read the reference's answers, so the reference's worker makes its rulings."""
        if not (self.workload.candidate and isinstance(self.reference, FirstVariant)):
            return ruling(self.reference, *args, **kwargs)
        self.reference.shared.put(QUESTION, (ruling, args, kwargs))
        yield QUESTION
        made: list[_Given] | None = self.reference.shared.take(RULING)
        if not made:
            raise CannotRun(JUDGE_ENDED)
        return made[0]

    def has_answer(self, trial: str) -> Steps[bool]:
        """Whether the reference has one, which it may not on further inputs."""
        if not self.reference.was_tried(trial):
            yield trial
        return (yield from self.ask(rulings.has_answer, trial))

    def match(self, answer: Answer, trial: str, rules: Rules, good_enough: Grade = Grade.OK) -> Steps[Match]:
        """Compare with the reference's answer. If they differ, study how far its own may stray and compare again."""
        match = yield from self.ask(rulings.match, answer, trial, rules)
        if match.grade > good_enough and not match.is_final:
            yield trial
            match = yield from self.ask(rulings.match, answer, trial, rules)
        return match

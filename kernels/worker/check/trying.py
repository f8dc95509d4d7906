"""One variant at one case, with what each step of the check needs in order to try it."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np

from ...common import units
from ...common.messages import Facts
from ..values.answers import Answer
from ..workloads.workload import CannotRun, Workload, WrongResult
from . import rulings
from .comparing import Match, Rules
from .references import QUESTION, RULING, About, FirstVariant, Reference
from .staging import Staged, stage
from .values import Grade

_Asked = ParamSpec("_Asked")
_Found = TypeVar("_Found")
Steps = Generator[str, None, _Found]
"""It yields the name of a trial whenever it needs the reference to be studied there, which another worker may do."""

OLD_ANSWER = "It gave an old answer after new values were written to its inputs, so it keeps an answer or skips calls."
# On values that it was not written for, right code may round far worse. A missing step is further off than this.
PLAINLY_OFF = 0.05


@dataclass
class Trying:
    workload: Workload
    reference: Reference
    about: About
    variant: str
    facts: Facts
    """What is known of it so far."""
    checked: Answer | None = None
    """Its first answer, once that has passed, unless its worker has been replaced since."""

    @property
    def rules(self) -> Rules:
        mode, tolerance, is_exact = self.workload.check_of(self.variant)
        skipped, is_drop_in = self.facts.get("unchecked", {}), bool(self.workload.candidate)
        return Rules(self.about.precision, tolerance, mode, is_exact, skipped, is_drop_in=is_drop_in)

    @property
    def rough_error(self) -> float:
        """0 at the reference's precision. Otherwise its error, or more, since that can be small by luck."""
        error = self.facts.get("error") or 0
        is_admitted = self.rules.tolerance is not None and error > self.about.precision.tolerance
        return max(error, 0.002) if is_admitted or self.facts.get("least_tolerance") else 0

    def stage(self, trial: str, afresh: bool = False) -> Staged:
        afresh = afresh or self.about.script.remembers
        return stage(self.workload, self.variant, trial, self.reference.values(trial), self.facts, afresh)

    def ask(
        self, ruling: Callable[Concatenate[Reference, _Asked], _Found], *args: _Asked.args, **kwargs: _Asked.kwargs
    ) -> Steps[_Found]:
        """A candidate's worker has the reference's make the ruling."""
        if not (self.workload.candidate and isinstance(self.reference, FirstVariant)):
            return ruling(self.reference, *args, **kwargs)
        self.reference.shared.put(QUESTION, (ruling, args, kwargs))
        yield QUESTION
        if not (made := self.reference.shared.take(RULING)):
            raise CannotRun("The model's own process ended while it judged this result. Use a smaller size.")
        found: _Found = made[0]
        return found

    def has_answer(self, trial: str) -> Steps[bool]:
        """The reference may have none on further inputs."""
        if not self.reference.was_tried(trial):
            yield trial
        return (yield from self.ask(rulings.has_answer, trial))

    def judged(self, answer: Answer, trial: str, rules: Rules, good_enough: Grade = Grade.OK) -> Steps[Match]:
        judged = yield from self.ask(rulings.judged, answer, trial, rules)
        if judged.grade > good_enough and not judged.is_final:
            yield trial
            judged = yield from self.ask(rulings.judged, answer, trial, rules)
        return judged

    def wrong(self, judged: Match, opening: str = "", remedy: str = "") -> WrongResult:
        candidate, wide = self.workload.candidate, ", also run in float64" if judged.has_float64 else ""
        against = f"the model{wide}, on {candidate.inputs}" if candidate else self.about.name + wide
        sentences = [opening, judged.problem, f"It was checked against {against}.", remedy]
        return WrongResult(" ".join(filter(None, sentences)), judged.error)

    def approximation(self, judged: Match) -> Facts:
        """Empty for a result that is ok."""
        if judged.grade == Grade.OK:
            return {}
        # Rounded up to two digits, with a little room for code that rounds differently from call to call.
        step = 10.0 ** np.floor(np.log10(judged.figure * 1.01) - 1)
        least = float(f"{np.ceil(judged.figure * 1.01 / step) * step:.2g}")
        remedy = f"If that is good enough, give this variant tolerance = {units.error(least)}."
        if self.workload.candidate:
            remedy = "Compute in the model's precision, with its formulas, and over all of the data."
        return {"approximate": f"{judged.problem} {remedy}", "least_tolerance": least}

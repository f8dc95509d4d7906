"""Checks the variants of one case: it runs the trials of each moment, and judges what they see as it comes."""

from statistics import median

from ...common.findings import Found
from ..values.answers import Answer
from ..workloads.workload import CannotRun, Workload, WrongResult
from . import observing, trials
from .first_variant import FirstVariant
from .judging import Refusal, judge
from .observing import Moment, observe
from .references import Formula, Reference
from .staging import Staged
from .trying import Steps, Trying


def _judged(trying: Trying, moment: Moment) -> Steps[Found]:
    """Raises at the first refusal, so that a wrong variant runs no further."""
    for seen in observe(trying, moment):
        if isinstance(seen, str):
            yield seen
            continue
        verdict = judge(trying.found, seen, trying.terms)
        if isinstance(verdict, Refusal):
            raise WrongResult(verdict.reason, verdict.error) if verdict.is_wrong else CannotRun(verdict.reason)
        trying.found = verdict
    return trying.found


class Checker:
    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self.reference: Reference = FirstVariant(workload) if workload.own_code else Formula(workload)
        self._checked: dict[str, Answer] = {}

    def _trying(self, variant: str, found: Found) -> Trying | None:
        """None where there is nothing to check against."""
        about = self.reference.about()
        if not about:
            return None
        return Trying(self._workload, self.reference, about, variant, found, self._checked.get(variant))

    def check(self, variant: str, found: Found, staged: Staged, is_reference: bool, is_thorough: bool) -> Steps[Found]:
        """`staged` has just made its first call."""
        workload, rewrite = self._workload, self._workload.candidate
        if workload.check_of(variant)[0] == "off":
            found.facts.check = "off"
            return found
        first = staged.read()
        staged.let_go()
        found.facts.output_bytes = sum(part.nbytes for part in first.results[0].values())
        if is_reference and isinstance(self.reference, FirstVariant):
            self.reference.record(variant, first, staged)
        trying = self._trying(variant, found)
        if not trying:
            return found
        if rewrite and len(rewrite.ways(trials.FIRST)) > 1 and not first.changed_inputs:
            yield from observing.with_the_best_weights(trying, rewrite, trials.FIRST, trying.rules)
            first = trying.stage(trials.FIRST).answer()
        found.facts.weights_by = rewrite.weights_by() if rewrite else None
        self._checked[variant] = first if workload.own_code else first.thinned(observing.KEPT_VALUES)
        trying.checked, trying.staged, trying.is_first_stay = first, staged, is_thorough
        return (yield from _judged(trying, "before"))

    def probe(self, variant: str, found: Found) -> Steps[Found]:
        trying = self._trying(variant, found)
        if not trying:
            return found
        other = self._workload.other_input(variant, trying.about.variant)
        if other:
            told = f"It reads {other}, which the first variant does not, so it was tried only on draws of the inputs."
            found.notes.append(told)
            return found
        return (yield from _judged(trying, "further"))

    def review(self, variant: str, found: Found, staged: Staged, call_seconds: float, is_first: bool) -> Steps[Found]:
        """`staged` has just made one more call."""
        trying, setups = self._trying(variant, found), self._workload.setup_seconds[variant]
        if not trying:
            return found
        if found.facts.setup_s and setups:
            found.facts.setup_s = median(setups)  # By now it has run for every block.
        trying.staged, trying.call_seconds, trying.is_first_stay = staged, call_seconds, is_first
        return (yield from _judged(trying, "after"))

    def forget(self, variant: str) -> None:
        self._checked.pop(variant, None)

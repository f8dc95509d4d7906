"""The three times that a variant is checked at one case: on two draws, on further inputs, and after it is timed.

Each gives what it found, or raises WrongResult.
"""

from ...common.messages import Facts
from ..values.answers import Answer
from ..workloads.workload import Workload
from . import draws, drop_in, probing, reviewing, trials
from .comparing import Match
from .references import FirstVariant, Formula, Reference
from .staging import Staged
from .trying import Steps, Trying
from .values import Grade


class Checker:
    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self.reference: Reference = FirstVariant(workload) if workload.own_code else Formula(workload)
        self._checked: dict[str, Answer] = {}

    def _trying(self, variant: str, facts: Facts) -> Trying | None:
        """None where there is nothing to check against."""
        if not (about := self.reference.about()):
            return None
        return Trying(self._workload, self.reference, about, variant, facts, self._checked.get(variant))

    def check(self, variant: str, staged: Staged, is_reference: bool, is_thorough: bool) -> Steps[Facts]:
        """`staged` has just made its first call."""
        workload, reference = self._workload, self.reference
        if workload.check_of(variant)[0] == "off":
            return {"check": "off"}
        first, judged = staged.read(), Match(Grade.OK, figure=0)
        facts = staged.needs | {"output_bytes": sum(part.nbytes for part in first.results[0].values())}
        if is_reference and isinstance(reference, FirstVariant):
            facts |= reference.record(variant, first, staged)
        if not (trying := self._trying(variant, facts)):
            return facts
        if workload.candidate:
            first, facts["weights_by"] = yield from drop_in.settle_weights(trying, first)
        if not is_reference:
            judged, found = yield from draws.first_draw(trying, staged, first)
            facts |= found | trying.approximation(judged)
        trying.checked = self._checked[variant] = first if workload.own_code else first.thinned(reviewing.KEPT_VALUES)
        is_due = is_thorough and not facts.get("follows_inputs")  # The reference may have shown that already.
        if is_due and workload.own_code and reference.was_tried(trials.SECOND):
            second, found = yield from draws.second_draw(trying, judged.grade)
            facts |= found | {"unchecked": {**second.unchecked, **judged.unchecked}}
            facts |= trying.approximation(max(judged, second, key=lambda each: (each.grade, each.figure)))
        return facts

    def forget(self, variant: str) -> None:
        self._checked.pop(variant, None)

    def probe(self, variant: str, facts: Facts) -> Steps[Facts]:
        """An experiment, whose code is ours, gets its second draw here."""
        if not (trying := self._trying(variant, facts)):
            return {}
        if self._workload.candidate:
            return (yield from drop_in.probe(trying))
        if isinstance(self.reference, FirstVariant):
            return (yield from probing.probe(trying))
        yield from draws.second_draw(trying, Grade.APPROXIMATE)
        return {}

    def review(self, variant: str, staged: Staged, call_seconds: float, is_first: bool) -> Steps[Facts]:
        if not (trying := self._trying(variant, staged.needs)):
            return {}
        if self._workload.own_code:
            return (yield from reviewing.review(trying, staged, call_seconds, is_first))
        return (yield from reviewing.review_experiment(trying, staged))

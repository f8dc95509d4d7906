"""Tries a variant that has passed on further inputs, which the user did not ask for."""

from ...common.messages import Facts
from .. import failures
from ..values.answers import Answer
from ..workloads.workload import WrongResult
from . import rulings, trials
from .comparing import Rules
from .trying import PLAINLY_OFF, Steps, Trying
from .values import Grade


def ignores_a_spike(trying: Trying, spiked: Answer, trial: str) -> Steps[bool]:
    """A dropped tail is a small error in a long sum, like that of a lower precision. But that reads every value."""
    rules = trying.rules
    if not (trying.checked and rules.mode == "values"):
        return False
    share = 20 * rules.precision.tolerance + 10 * trying.rough_error
    return (yield from trying.ask(rulings.stays_behind, (trying.checked, spiked), trial, share, rules.skipped))


def _differs(trying: Trying, trial: str) -> Steps[bool]:
    try:
        answer = trying.stage(trial).answer()
    except Exception as raised:  # Code that refuses such values deceives no one.
        if failures.spoils_worker(raised):
            raise
        return False
    if trial in trials.SPIKES:
        return (yield from ignores_a_spike(trying, answer, trial))
    judged = yield from trying.judged(answer, trial, rules_for(trying, trial), Grade.APPROXIMATE)
    return judged.grade == Grade.WRONG and judged.figure > PLAINLY_OFF


def due(trying: Trying) -> list[str]:
    """A wider range makes every approximation worse, and would overflow half precision."""
    left_out = [*trials.SCALED] if trying.rough_error else []
    if not trying.workload.candidate:
        left_out += [trials.FAR_UP, trials.SCATTERED]
    elif "16" in trying.workload.job.dtype:
        left_out.append(trials.FAR_UP)
    return [each for each in trials.PROBES if each not in left_out]


def rules_for(trying: Trying, trial: str) -> Rules:
    return trying.rules._replace(where_finite=True, floats_only=trial in trials.SCALED)


def probe(trying: Trying) -> Steps[Facts]:
    if other := trying.workload.other_input(trying.variant, trying.about.variant):
        told = f"It reads {other}, which the first variant does not, so it was tried only on draws of the inputs."
        trying.workload.adapter.notes.append(told)
        return {}
    fails_on = []
    for trial in due(trying):
        if (yield from trying.has_answer(trial)) and (yield from _differs(trying, trial)):
            if trial in trials.SPIKES and trying.facts["least_tolerance"]:
                told = f"It is a little off because it ignores the {trial} of an input, which counts."
                raise WrongResult(told, trying.facts["error"])
            fails_on.append(trial)
    return {"fails_on": fails_on}

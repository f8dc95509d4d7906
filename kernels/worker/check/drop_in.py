"""What a model's candidate gets beyond any variant: the model's weights, and no doubt where another would get one."""

from pathlib import Path

from ...common.messages import Facts
from .. import failures
from ..values.answers import Answer
from ..workloads.workload import CannotRun, Rewrite, WrongResult
from . import probing, trials
from .comparing import Match, Rules, resembles
from .staging import Script
from .trying import PLAINLY_OFF, Steps, Trying
from .values import Grade

_WHEN = {
    "negated": "when they are negated (those after the first get both signs)",
    "scaled up": "when they are multiplied by 8",
    "scaled down": "when they are divided by 512",
    trials.FAR_UP: "when they are multiplied by 128",
    trials.SCATTERED: "when a few values of each are large",
    "first value": "when the first value of each is large",
    "last value": "when the last value of each is large",
    trials.WEIGHTS: "once the weights and running statistics that start as ones or zeros have other values",
}
# Neither trial changes the scale, so an exact candidate has no reason to round this much worse there.
_TOLERANCES_ON_THE_SAME_SCALE = 20
# At so large a scale, rounding may decide a softmax. A missing clamp is further off than this.
_FAR_OFF = 0.2
_READ_ALL = "Read all of the inputs."


def _best_way(trying: Trying, rewrite: Rewrite, trial: str, rules: Rules) -> Steps[Match]:
    """Weights that are given by name undo a fold, and those from the seed depend on the order of the layers. Only
    the result tells which it needs."""
    found: dict[str, Match] = {}
    script = trying.about.script if trial == trials.FIRST else Script()
    for way in rewrite.ways(trial):
        rewrite.choose(trial, way)
        found[way] = yield from trying.judged(trying.stage(trial).play(script), trial, rules)
        if found[way].grade == Grade.OK:
            break
    rewrite.choose(trial, best := min(found, key=lambda way: found[way].grade))
    return found[best]


def settle_weights(trying: Trying, first: Answer) -> Steps[tuple[Answer, str]]:
    """Gives its first answer with the weights that it keeps, and whether it has those by name or by seed."""
    rewrite = trying.workload.candidate
    assert rewrite
    if len(rewrite.ways(trials.FIRST)) > 1 and not first.changed_inputs:
        yield from _best_way(trying, rewrite, trials.FIRST, trying.rules)
        first = trying.stage(trials.FIRST).answer()
    return first, rewrite.weights_by()


def about_the_weights(rewrite: Rewrite, judged: Match) -> str:
    """For a first answer that differs. Raises CannotRun where other weights could be all that is the matter."""
    if judged.is_of_its_form or judged.error in (None, 1):  # No weights would explain NaN, or all zeros.
        return ""
    if reason := rewrite.why_unmatched(trials.FIRST):
        remedy = "Give its layers the model's names, or build the model's layers in their order and convert those."
        told = "Its weights could not be matched to the model's, so it was not judged."
        raise CannotRun(f"{told} {reason} {remedy} As it is: {judged.problem}")
    return rewrite.hint(trials.FIRST)


def _difference(trying: Trying, rewrite: Rewrite, trial: str) -> Steps[Match | None]:
    rules, limit = probing.rules_for(trying, trial), PLAINLY_OFF
    if trial == trials.WEIGHTS:
        judged = yield from _best_way(trying, rewrite, trial, rules)
    elif trial in trials.SPIKES:
        if (yield from probing.ignores_a_spike(trying, answer := trying.stage(trial).answer(), trial)):
            return Match(Grade.WRONG, problem=f"The model's result changes, and its own does not. {_READ_ALL}")
        # A mean over a sample of the values moves too, but by another amount.
        if trial != trials.SCATTERED or any(part.shape not in ((), (1,)) for part in answer.results[0].values()):
            return None
        judged = yield from trying.judged(answer, trial, rules, Grade.APPROXIMATE)
        judged = judged._replace(problem=f"{judged.problem} {_READ_ALL}")
    else:
        judged = yield from trying.judged(trying.stage(trial).answer(), trial, rules)
    if trial in (*trials.SCALED, *trials.SPIKES) or trying.rough_error:
        limit = _FAR_OFF if trial == trials.FAR_UP else limit
        return judged if judged.grade == Grade.WRONG and judged.figure > limit else None
    limit = min(limit, _TOLERANCES_ON_THE_SAME_SCALE * rules.precision.tolerance)
    return judged if judged.figure > limit else None


def _is_unchanged(trying: Trying, trial: str) -> bool:
    return trying.checked is not None and resembles(trying.stage(trial).answer(), trying.checked)


def probe(trying: Trying) -> Steps[Facts]:
    rewrite, facts = trying.workload.candidate, Facts()
    assert rewrite
    for trial in probing.due(trying):
        if not (yield from trying.has_answer(trial)):
            continue
        opening = f"It {'is close' if trying.rough_error else 'agrees'} on the inputs as drawn, but not {_WHEN[trial]}."
        try:
            judged = yield from _difference(trying, rewrite, trial)
        except Exception as error:
            outcome, reason = failures.classify(error, Path(trying.workload.job.scratch), {}, trying.workload.adapter)
            if outcome != "error" or isinstance(error, CannotRun) or failures.spoils_worker(error):
                raise
            raise WrongResult(f"{opening} {reason}") from error
        if judged and trial == trials.WEIGHTS and rewrite.why_unmatched(trial, _is_unchanged(trying, trial)):
            facts["unchecked"] = trying.facts["unchecked"] | {"its use of trained weights": "unmatched"}
        elif judged:
            raise trying.wrong(judged, opening, rewrite.hint(trial) if trial == trials.WEIGHTS else "")
    return facts

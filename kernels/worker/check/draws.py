"""Before a variant is timed: its answers on two draws of the inputs."""

import threading
import time

from ...common.messages import Facts
from ..values.answers import Answer
from ..workloads import drawing
from ..workloads.workload import WrongResult
from . import drop_in, rulings, trials
from .comparing import Expected, Match, compare, resembles
from .references import IN_OTHER_BUFFERS, FirstVariant
from .staging import Script, Staged
from .trying import OLD_ANSWER, Steps, Trying
from .values import Grade

_OWN_THREADS = 2
_SETTLING_SECONDS = 0.02


def _other_weights(trying: Trying, staged: Staged) -> str:
    theirs = trying.about.weights
    shapes = {key.rpartition(" ")[0] for key in theirs}
    if not trying.about.script.has_state and any(
        key.rpartition(" ")[0] in shapes for key in staged.weight_keys() - theirs
    ):
        return "Its weights differ from the first variant's. Give it the same ones, as load_state_dict does."
    return ""


def first_draw(trying: Trying, staged: Staged, first: Answer) -> Steps[tuple[Match, Facts]]:
    workload, about, rules = trying.workload, trying.about, trying.rules
    if about.inputs is not None and not drawing.alike(
        drawing.some_values(staged.values), about.inputs, workload.job.dtype
    ):
        raise RuntimeError("The inputs came out differently in two processes. Draw them from rng.")
    answer = first if about.script == Script() else trying.stage(trials.FIRST).play(about.script)
    judged = yield from trying.judged(answer, trials.FIRST, rules)
    if judged.grade == Grade.WRONG:
        remedy = ""
        if workload.candidate:
            remedy = drop_in.about_the_weights(workload.candidate, judged)
        elif workload.own_code:
            remedy = _other_weights(trying, staged) or (yield from trying.ask(rulings.remedy, answer, rules))
        raise trying.wrong(judged, remedy=remedy)
    notes, properties = workload.adapter.notes, [] if workload.own_code else rulings.properties(trying.reference)
    notes += [f"Checked: {each}." for each in properties]
    if rules.mode == "any-order" and not workload.own_code:
        notes.append("Checked: the values, in any order.")
    if judged.unmatched:
        notes.append(f"It holds {judged.unmatched[0]} in another form, so that gradient was not compared.")
    against = "float64" if judged.has_float64 or not workload.own_code else "reference"
    return judged, {
        "check": "properties" if properties or rules.mode == "shape" else "passed",
        "order_kept": judged.order_kept,
        "error": judged.error,
        "error_against": None if judged.error is None else against,
        "unchecked": dict(judged.unchecked),
        **((yield from trying.ask(rulings.agreement, answer)) if judged.grade else {}),
    }


def _in_the_same_buffers(trying: Trying, afresh: bool = False) -> tuple[Answer | None, Answer, bool]:
    """Set up on the second draw, it is called on the first in those buffers, and then on the second.

    Whatever a setup derives from the inputs is stale in the first of these calls, and right in the second. Only an
    answer that was kept from one call to the next is wrong in the second. Gives both answers, and whether the second
    only repeats the first.
    """
    workload, staged, other = trying.workload, trying.stage(trials.SECOND, afresh), None
    if staged.built.compiles_values:  # That takes a call, and is part of its setup.
        staged.call()
        staged = trying.stage(trials.SECOND)
    if staged.can_be_written():
        other = staged.answer_on(trials.stand_in(staged.values, workload.originals, workload.job.dtype))
        if not staged.can_be_written():
            staged, other = trying.stage(trials.SECOND), None
    answer = staged.answer()
    if threading.active_count() > _OWN_THREADS:
        time.sleep(_SETTLING_SECONDS)
        if not resembles(staged.read(), answer):
            raise WrongResult("Its result changed after the call had returned. Wait for its thread in the code.")
    is_stale = other is not None and workload.own_code and resembles(other, answer)
    if is_stale and not afresh and not workload.setup_seconds[trying.variant]:
        # Where every draw is the same, a function may have kept the right answer since its very first call.
        return _in_the_same_buffers(trying, afresh=True)
    return other, answer, is_stale


def _work_in_the_setup(trying: Trying, other: Answer | None) -> Facts:
    """With none, the first draw's values gave the first draw's answer, or under other weights the reference's."""
    reference, seconds = trying.reference, trying.workload.setup_seconds[trying.variant]
    if not isinstance(reference, FirstVariant):
        return {}
    is_reference = trying.variant == trying.about.name
    known = (trying.checked, None if is_reference or not seconds else reference.exchange.get(IN_OTHER_BUFFERS))
    expected = (Expected(each.first_result()) for each in known if each)
    if seconds and (other is None or all(compare(other, each, trying.rules).grade == Grade.WRONG for each in expected)):
        return {"setup_s": seconds[-1]}
    if is_reference:
        reference.exchange.put(IN_OTHER_BUFFERS, other)
    return {}


def second_draw(trying: Trying, good_enough: Grade) -> Steps[tuple[Match, Facts]]:
    script, facts, is_stale = trying.about.script, Facts(), False
    if script.evolves:
        answer = trying.stage(trials.SECOND).play(script)
    else:
        other, answer, is_stale = _in_the_same_buffers(trying)
        facts = {"follows_inputs": other is not None and not is_stale, **_work_in_the_setup(trying, other)}
    rules = trying.rules._replace(with_state=script.evolves)
    judged = yield from trying.judged(answer, trials.SECOND, rules, good_enough)
    # Two draws of a long sum are close, so an old answer may be within an approximation's bounds, or the user's.
    own_error = max(trying.facts.get("error") or 0, trying.rough_error, trying.about.precision.tolerance)
    is_suspect = is_stale and (judged.error or 0) > 10 * own_error
    if (is_stale and judged.grade == Grade.WRONG) or (is_suspect and (yield from _is_off(trying, answer))):
        raise WrongResult(OLD_ANSWER)
    if judged.grade == Grade.WRONG:
        raise trying.wrong(judged, "It was right on the first draw of the inputs, and not on a second.")
    return judged, facts


def _is_off(trying: Trying, answer: Answer) -> Steps[bool]:
    """By the usual tolerance, and beyond what the reference's own runs explain."""
    rules = trying.rules._replace(tolerance=None, with_state=False)
    judged = yield from trying.ask(rulings.judged, answer, trials.SECOND, rules)
    return judged.grade != Grade.OK

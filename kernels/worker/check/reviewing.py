"""After a variant has been timed: whether it still does its work, on the buffers that it was timed on."""

import time
from statistics import median

from ...common.messages import Facts
from ..values.answers import Answer
from ..workloads.workload import WrongResult
from . import reuse, trials
from .comparing import resembles
from .staging import Staged
from .trying import OLD_ANSWER, PLAINLY_OFF, Steps, Trying
from .values import Grade

# An experiment's result may be gigabytes, so only this much is kept to hold its last call against.
KEPT_VALUES = 2**14
_LATER = "Its first call was right, and a later one was not."
_REMEMBERS = "It keeps what it computed for inputs that it has seen, so its time leaves out the work. Remove the cache."
_ROUNDS_SECONDS, _MOST_ROUNDS = 0.012, 32
# Short calls get these, however busy the machine is.
_LEAST_ROUNDS, _SHORT_SECONDS = 6, 0.0005
# A longer call has done some work, so it is spared the search for skipped calls and reused answers.
_SUSPECT_SECONDS = 0.03


def _later(trying: Trying, answer: Answer) -> Steps[Facts]:
    checked = trying.checked
    is_alike = checked and (answer.forms, answer.changed_inputs) == (checked.forms, checked.changed_inputs)
    if checked and is_alike and not answer.gradients.items and resembles(answer, checked):
        return {}
    judged = yield from trying.judged(answer, trials.FIRST, trying.rules._replace(with_state=False))
    # If the reference's own answer has moved, the runner holds a late answer against no one.
    if judged.grade == Grade.WRONG or (judged.grade and trying.variant == trying.about.name):
        raise trying.wrong(judged, _LATER)
    return {} if trying.about.script.has_state else trying.approximation(judged)


def _require_change(trying: Trying, staged: Staged) -> None:
    """No answer is known for a late call of code with state, but the state must go on changing."""
    staged.write(trying.reference.stand_in())
    watch = staged.watch()
    try:
        staged.call()
        is_idle = not watch.changed("weight", "input", "scratch")
    except Exception:  # These values may not suit its setup.
        is_idle = False
    staged.restore()
    if is_idle:
        raise WrongResult("Its first calls changed its state as expected, and a later one changed none.")


def _alternate(trying: Trying, staged: Staged, call_seconds: float, is_first: bool) -> Steps[tuple[Facts, float]]:
    """Calls it on other values and on its own in turn. Also gives the time of the first call on other values."""
    found, first_seconds, end = Facts(), 0.0, time.perf_counter() + _ROUNDS_SECONDS * is_first
    checked, other, earlier = trying.checked, trying.reference.stand_in(), None
    must_follow = trying.facts["follows_inputs"] and checked and checked.is_telling()
    is_steady = trying.rules.mode == "values" and not trying.rules.skipped
    for number in range(1, _MOST_ROUNDS + 1):
        changed, first_seconds = staged.answer_on(other), first_seconds or staged.seconds
        if must_follow and changed and checked and resembles(changed, checked):
            raise WrongResult(f"{_LATER} {OLD_ANSWER}")
        # No answer is known for these values, but code that repeats itself exactly on its own must do so here.
        if is_steady and changed and earlier and not resembles(changed, earlier, PLAINLY_OFF):
            raise WrongResult(f"{_LATER} Two calls on the same values gave far different results.")
        if not staged.can_be_written():
            break
        answer, earlier = staged.answer(), earlier or changed
        is_steady = is_steady and checked is not None and resembles(answer, checked)
        found |= yield from _later(trying, answer)
        if time.perf_counter() > end and (number >= _LEAST_ROUNDS or call_seconds > _SHORT_SECONDS or not is_first):
            break
    return found, first_seconds


def review_experiment(trying: Trying, staged: Staged) -> Steps[Facts]:
    last, checked = trying.workload.read(staged.called, staged.values), trying.checked
    if trying.facts["check"] == "properties" or trying.rules.mode == "any-order":
        return {}
    is_alike = checked and resembles(last.thinned(KEPT_VALUES), checked, trying.about.precision.tolerance)
    return {} if is_alike else (yield from _later(trying, last))


def review(trying: Trying, staged: Staged, call_seconds: float, is_first: bool) -> Steps[Facts]:
    """`staged` has just made one more call."""
    workload, script, found = trying.workload, trying.about.script, Facts()
    if trying.facts["setup_s"] and (setups := workload.setup_seconds[trying.variant]):
        found["setup_s"] = median(setups)  # By now it has run for every block.
    if not script.evolves:
        found |= yield from _later(trying, staged.read())
    if trying.rules.mode == "shape" or not staged.can_be_written():
        return found
    if script.kept:
        _require_change(trying, staged)
    if workload.candidate and not script.evolves and reuse.skips_lines_on_old_values(staged, workload.job.dtype):
        raise WrongResult(_REMEMBERS)
    if script.evolves or call_seconds > _SUSPECT_SECONDS or not staged.can_be_written():
        return found
    more, on_new_values = yield from _alternate(trying, staged, call_seconds, is_first)
    if is_first and not staged.built.before and staged.can_be_written():
        is_slower_on_new = on_new_values > reuse.FAR_FASTER * call_seconds
        found["reuses_answer"] = reuse.keeps_its_answer(staged, workload.adapter) or (
            is_slower_on_new and reuse.remembers_its_inputs(staged, workload.job.dtype)
        )
        if workload.candidate and found["reuses_answer"] and trying.facts["follows_inputs"]:
            raise WrongResult(_REMEMBERS)
    return found | more

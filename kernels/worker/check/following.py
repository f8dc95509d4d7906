"""Does the answer follow the inputs? New values are written to a variant's buffers, and it is called again.

That is asked on a second draw before the timing, and on the timed buffers after it.
"""

import threading
import time

from ...experiment import Inputs
from ..values.answers import Answer
from ..workloads.workload import ANEW
from . import reuse, trials
from .comparing import Expected, Match, compare, resembles
from .first_variant import IN_OTHER_BUFFERS, FirstVariant
from .judging import PLAINLY_OFF
from .observations import LaterCall, LateWrite, NewValues, SecondDraw
from .staging import Staged
from .trying import Observing, Steps, Trying
from .values import Grade

_OWN_THREADS = 2
_SETTLING_SECONDS = 0.02
# An error that grows by less from the first draw to the second, or stays within so many roundings, is no sign.
_SUSPECT_GROWTH, _SUSPECT_ROUNDINGS = 2, 8
_ROUNDS_SECONDS, _MOST_ROUNDS = 0.012, 32
# Short calls get these, however busy the machine is.
_LEAST_ROUNDS, _SHORT_SECONDS = 6, 0.0005
# A longer call has done some work, so it is spared the search for skipped calls and reused answers.
_SUSPECT_SECONDS = 0.03


def _two_calls(
    trying: Trying, other: Inputs | None = None, afresh: bool = False, label: str = ""
) -> tuple[Answer | None, Answer, Staged]:
    """Set up on the second draw, call on other values in those buffers, and then call on the second draw.

    What a setup derives from the inputs is stale in the first call only. What a call keeps is stale in the second.
    `other` is the first draw unless given.
    """
    workload, staged, earlier = trying.workload, trying.stage(trials.SECOND, afresh, label), None
    if staged.built.compiles_values:  # That takes a call, and is part of its setup.
        staged.call()
        staged = trying.stage(trials.SECOND, label=label)
    if staged.can_be_written():
        earlier = staged.answer_on(other or trials.stand_in(staged.values, workload.originals, workload.job.dtype))
        if not staged.can_be_written():
            staged, earlier = trying.stage(trials.SECOND), None
    return earlier, staged.answer(), staged


def _work_in_the_setup(trying: Trying, earlier: Answer | None) -> float | None:
    """Detect a variant that computes part of its result in `setup`, where it is not timed, and give that time.

    `earlier` is its answer when the first draw replaced the values that it was set up on. Without such work that is
    the first draw's answer, or, where each draw has other weights, what the reference gave in the same test.
    """
    reference, seconds = trying.reference, trying.workload.setup_seconds[trying.variant]
    if not isinstance(reference, FirstVariant):
        return None
    is_reference = trying.variant == trying.about.name
    known = (trying.checked, None if is_reference or not seconds else reference.exchange.get(IN_OTHER_BUFFERS))
    expected = (Expected(each.first_result()) for each in known if each)
    if seconds and (not earlier or all(compare(earlier, each, trying.rules).grade == Grade.WRONG for each in expected)):
        return seconds[-1]
    if is_reference:
        reference.exchange.put(IN_OTHER_BUFFERS, earlier)
    return None


def _depends_on_earlier_values(trying: Trying, answer: Answer) -> bool:
    """A norm or a mean that a call keeps is nearly right for another draw. After very different values it is not."""
    far = trials.far_from(trying.reference.values(trials.SECOND), trying.workload.job.dtype)
    earlier, again, _ = _two_calls(trying, far, afresh=True, label=ANEW)
    return earlier is not None and not resembles(again, answer, PLAINLY_OFF)


def _is_wrong_when_scaled(trying: Trying) -> Steps[bool]:
    """This shows what a variant keeps where no new build resets it, as in a module's global."""
    trial = "scaled up"
    if not (yield from trying.has_answer(trial)):
        return False
    try:
        answer = trying.stage(trial).answer()
    except Exception:  # Its code may refuse such values.
        return False
    rules = trying.rules._replace(where_finite=True, floats_only=True, with_state=False)
    match = yield from trying.match(answer, trial, rules, Grade.APPROXIMATE)
    return match.grade == Grade.WRONG and match.figure > PLAINLY_OFF


def _has_grown(trying: Trying, match: Match) -> bool:
    least = max(_SUSPECT_GROWTH * (trying.found.error or 0), _SUSPECT_ROUNDINGS * trying.about.precision.rounding)
    return trying.workload.own_code and match.grade != Grade.WRONG and (match.error or 0) > least


def second_draw(trying: Trying) -> Observing:
    workload, script, rules = trying.workload, trying.about.script, trying.rules
    good_enough = Grade.APPROXIMATE if trying.found.approximate or not workload.own_code else Grade.OK
    if script.evolves:  # Its answer is meant to depend on earlier calls.
        answer = trying.stage(trials.SECOND).play(script)
        yield SecondDraw((yield from trying.match(answer, trials.SECOND, rules, good_enough)))
        return
    earlier, answer, staged = _two_calls(trying)
    if threading.active_count() > _OWN_THREADS:
        time.sleep(_SETTLING_SECONDS)
        if not resembles(staged.read(), answer):
            yield LateWrite()
    if workload.own_code and earlier and resembles(earlier, answer) and not workload.setup_seconds[trying.variant]:
        # Where every draw is the same, a function may have kept the right answer since its very first call.
        earlier, answer, staged = _two_calls(trying, afresh=True)
    del staged  # Its buffers may be large.
    repeats = workload.own_code and earlier is not None and resembles(earlier, answer)
    setup_s, rules = _work_in_the_setup(trying, earlier), rules._replace(with_state=False)
    match = yield from trying.match(answer, trials.SECOND, rules, good_enough)
    is_off = depends = is_wrong_when_scaled = False
    if _has_grown(trying, match):
        is_off = (yield from trying.match(answer, trials.SECOND, rules._replace(tolerance=None))).grade != Grade.OK
        if rules.mode == "values" and not (repeats or rules.skipped or match.unchecked):
            depends = _depends_on_earlier_values(trying, answer)
            is_wrong_when_scaled = is_off and not depends and (yield from _is_wrong_when_scaled(trying))
    yield SecondDraw(
        match, is_off, earlier is not None and not repeats, repeats, depends, is_wrong_when_scaled, setup_s
    )


def later_call(trying: Trying, answer: Answer) -> Observing:
    """An answer that is the first one bit for bit needs no other comparison."""
    checked = trying.checked
    is_alike = checked and (answer.forms, answer.changed_inputs) == (checked.forms, checked.changed_inputs)
    if not (checked and is_alike and not answer.gradients.items and resembles(answer, checked)):
        yield LaterCall((yield from trying.match(answer, trials.FIRST, trying.rules._replace(with_state=False))))


def _leaves_its_state(trying: Trying, staged: Staged) -> bool:
    """No answer is known for a late call of code with state, but the state must go on changing."""
    staged.write(trying.reference.stand_in())
    watch = staged.watch()
    try:
        staged.call()
        return not watch.changed("weight", "input", "scratch")
    except Exception:  # These values may not suit its setup.
        return False
    finally:
        staged.restore()


def new_values(trying: Trying) -> Observing:
    """Call it on other values and on its own in turn, since a variant may begin to skip work only once it is timed."""
    staged, workload, script, checked = trying.staged, trying.workload, trying.about.script, trying.checked
    assert staged
    if script.kept:
        yield NewValues(leaves_state=_leaves_its_state(trying, staged))
    if workload.candidate and not script.evolves:
        yield NewValues(skips_code=reuse.runs_less_code_on_seen_values(staged, workload.job.dtype))
    if script.evolves or trying.call_seconds > _SUSPECT_SECONDS or not staged.can_be_written():
        return
    end, first_seconds, earlier = time.perf_counter() + _ROUNDS_SECONDS * trying.is_first_stay, 0.0, None
    least_rounds = _LEAST_ROUNDS if trying.is_first_stay and trying.call_seconds <= _SHORT_SECONDS else 1
    is_telling = bool(checked and checked.is_telling())
    is_steady = trying.rules.mode == "values" and not trying.rules.skipped
    for number in range(1, _MOST_ROUNDS + 1):
        changed = staged.answer_on(trying.reference.stand_in())
        first_seconds = first_seconds or staged.seconds
        yield NewValues(
            repeats=bool(is_telling and changed and checked and resembles(changed, checked)),
            # No answer is known for these values, but code that repeats itself exactly on its own must do so here.
            is_erratic=bool(is_steady and changed and earlier and not resembles(changed, earlier, PLAINLY_OFF)),
        )
        if not staged.can_be_written():
            return
        answer, earlier = staged.answer(), earlier or changed
        is_steady = is_steady and checked is not None and resembles(answer, checked)
        yield from later_call(trying, answer)
        if number >= least_rounds and time.perf_counter() > end:
            break
    if trying.is_first_stay and not staged.built.before and staged.can_be_written():
        is_stored, set_ups = (
            reuse.hands_back_a_stored_result(staged, workload.adapter),
            workload.set_ups(trying.variant),
        )
        is_suspect = not is_stored and first_seconds > reuse.FAR_FASTER * trying.call_seconds
        is_slower_on_new = is_suspect and reuse.is_faster_on_seen_values(staged, workload.job.dtype)
        compiles = is_slower_on_new and workload.set_ups(trying.variant) > set_ups
        yield NewValues(reuses=is_stored or (is_slower_on_new and not compiles), compiles_again=compiles)

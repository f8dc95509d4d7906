"""The trials of the check. Each runs the variant and says what it saw, and judging.py says what that means."""

import functools
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, NamedTuple

from ... import frameworks
from ...common.messages import PASS, STEP
from ...frameworks.interface.library import CompilerUse
from ..values.answers import Answer
from ..workloads import drawing, failures
from ..workloads.workload import CannotRun, Rewrite
from . import following, rulings, trials
from .comparing import Match, Rules, resembles
from .observations import FirstDraw, FurtherInputs, IdleCompiler, OnExample, Overwritten, SeveralSteps
from .staging import Script, Staged, overwrites_its_result, returns_a_buffer_again
from .trying import Observing, Steps, Trying
from .values import Grade

Moment = Literal["before", "further", "after"]
"""Before the timing, on further inputs for a variant that has passed, or after the timing."""
# An experiment's result may be gigabytes, so only this much is kept to hold its last call against.
KEPT_VALUES = 2**14


class Trial(NamedTuple):
    moment: Moment
    applies: Callable[[Trying], object]
    run: Callable[[Trying], Observing]


@functools.cache
def table() -> list[Trial]:
    return [
        # Is the result right on the user's inputs?
        Trial("before", lambda trying: trying.found.facts.check != "reference", _first_draw),
        # Is it right on another draw, and does it follow the inputs?
        Trial("before", _needs_a_second_draw, following.second_draw),
        # Is it right on every other example of a model?
        Trial("before", lambda trying: trying.is_drop_in and trying.is_first_stay, _further_examples),
        # Do several training steps move the weights and the optimizer's state as the model's own do?
        Trial("before", _trains, _several_steps),
        # Does code that asks for a compiler run anything that was compiled?
        Trial("before", lambda trying: trying.workload.own_code, _idle_compiler),
        # Does a result survive the next call?
        Trial("before", _owes_a_new_result, _kept_result),
        # An experiment is our own code, so its second draw is tried only at some sizes.
        Trial("further", lambda trying: not trying.workload.own_code, following.second_draw),
        # Is it right on inputs that the user did not ask for? trials.FURTHER lists them.
        *(
            Trial("further", functools.partial(_suits, name), functools.partial(_further_inputs, name))
            for name in trials.FURTHER
        ),
        # Is the last timed call still right?
        Trial("after", lambda trying: not trying.about.script.evolves, _last_call),
        # Does the answer still follow the inputs, and does each call do the work?
        Trial("after", _takes_new_values, following.new_values),
    ]


def observe(trying: Trying, moment: Moment) -> Observing:
    """Whether a trial applies is asked at its turn, since that depends on what the earlier ones found."""
    for trial in table():
        if trial.moment == moment and trial.applies(trying):
            yield from trial.run(trying)


def _needs_a_second_draw(trying: Trying) -> bool:
    is_due = trying.is_first_stay and not trying.found.facts.follows_inputs  # The reference may have shown that.
    return is_due and trying.workload.own_code and trying.reference.was_tried(trials.SECOND)


def _trains(trying: Trying) -> bool:
    return trying.is_drop_in and trying.is_first_stay and trying.workload.job.params.get(PASS) == STEP


def _owes_a_new_result(trying: Trying) -> bool:
    """Not where the reference reuses a buffer too, or where a variant's setup shows the buffer that it writes to."""
    facts, workload = trying.found.facts, trying.workload
    is_open = facts.preallocated or facts.shares_input or trying.about.script.remembers or workload.adapter.immutable
    is_rival = workload.own_code and trying.variant != trying.about.name and trying.is_first_stay and not is_open
    return not trying.about.overwrites and (trying.is_drop_in or (is_rival and not workload.is_model))


def _suits(trial: str, trying: Trying) -> bool:
    further, workload = trials.FURTHER[trial], trying.workload
    # A wider range makes every approximation worse, and would overflow half precision. But among candidates, what
    # seems an approximation may be another formula.
    is_rough = trying.rough_error and (trial == trials.FAR_UP or not workload.candidate)
    is_too_wide = (further.factor and is_rough) or (trial == trials.FAR_UP and "16" in workload.job.dtype)
    return workload.own_code and not is_too_wide and (trying.is_drop_in or not further.only_for_drop_ins)


def _takes_new_values(trying: Trying) -> bool:
    is_writable = trying.staged is not None and trying.staged.can_be_written()
    return trying.workload.own_code and trying.rules.mode != "shape" and is_writable


def with_the_best_weights(trying: Trying, rewrite: Rewrite, trial: str, rules: Rules) -> Steps[Match]:
    """Give a candidate the model's weights in each possible way, and keep the way whose result is closest.

    Weights that are given by name undo a fold, and those from the seed depend on the order of the layers.
    """
    found: dict[str, Match] = {}
    script = trying.about.script if trial == trials.FIRST else Script()
    for way in rewrite.ways(trial):
        rewrite.choose(trial, way)
        found[way] = yield from trying.match(trying.stage(trial).play(script), trial, rules)
        if found[way].grade == Grade.OK:
            break
    best = min(found, key=lambda way: found[way].grade)
    rewrite.choose(trial, best)
    return found[best]


def _about_other_weights(trying: Trying, staged: Staged) -> str:
    theirs = trying.about.weights
    shapes = {key.rpartition(" ")[0] for key in theirs}
    has_others = any(key.rpartition(" ")[0] in shapes for key in staged.weight_keys() - theirs)
    advice = "Its weights differ from the first variant's. Give it the same ones, as load_state_dict does."
    return advice if has_others and not trying.about.script.has_state else ""


def _first_draw(trying: Trying) -> Observing:
    workload, about, rules, staged, answer = trying.workload, trying.about, trying.rules, trying.staged, trying.checked
    assert staged
    assert answer
    drawn = about.inputs
    if drawn is not None and not drawing.alike(drawing.some_values(staged.values), drawn, workload.job.dtype):
        raise RuntimeError("The inputs came out differently in two processes. Draw them from rng.")
    if about.script != Script():
        answer = trying.stage(trials.FIRST).play(about.script)
    match = yield from trying.match(answer, trials.FIRST, rules)
    if match.grade != Grade.WRONG:
        properties = [] if workload.own_code else rulings.properties(trying.reference)
        cosine, top_agrees = (yield from trying.ask(rulings.agreement, answer)) if match.grade else (None, None)
        yield FirstDraw(match, properties=properties, cosine=cosine, top_agrees=top_agrees)
    elif workload.candidate:
        yield FirstDraw(match, workload.candidate.hint(trials.FIRST), workload.candidate.why_unmatched(trials.FIRST))
    elif workload.own_code:
        advice = _about_other_weights(trying, staged) or (yield from trying.ask(rulings.remedy, answer, rules))
        yield FirstDraw(match, advice)
    else:
        yield FirstDraw(match)


def _further_examples(trying: Trying) -> Observing:
    workload = trying.workload
    for number in workload.examples[1:]:
        trial, match = trials.example(number), None
        if (yield from trying.has_answer(trial)):
            good_enough = Grade.APPROXIMATE if trying.found.approximate else Grade.OK
            match = yield from trying.match(trying.stage(trial).answer(), trial, trying.rules, good_enough)
        yield OnExample(workload.drop_in_inputs(trying.variant, number), match)


def _several_steps(trying: Trying) -> Observing:
    trial, good_enough = trials.STEPS, Grade.APPROXIMATE if trying.found.approximate else Grade.OK
    if not (yield from trying.has_answer(trial)):
        yield SeveralSteps(None)
        return
    answer = trying.stage(trial).answer()
    yield SeveralSteps((yield from trying.match(answer, trial, trying.rules, good_enough)), tuple(answer.drifts))


def _idle_compiler(trying: Trying) -> Observing:
    assert trying.staged
    is_meant = trying.workload.means_to_compile(trying.variant, trying.staged.built, trying.staged.inputs)
    if is_meant is False:
        return
    use = CompilerUse()
    with ExitStack() as watching:
        for library in frameworks.loaded().values():
            watching.enter_context(library.watching_compiler(use))
        staged = trying.stage(trials.FIRST)
        use.has_run = False  # A warm-up in the setup is not the timed call.
        staged.call()
    if (is_meant or use.was_asked) and not use.has_run:
        yield IdleCompiler()


def _kept_result(trying: Trying) -> Observing:
    if trying.is_drop_in:
        is_overwritten = overwrites_its_result(trying.workload, trying.variant, trying.found.facts)
    else:  # Its setup runs anew for every build, so only calls of one build can share a buffer.
        staged = trying.stage(trials.FIRST)
        staged.call()
        is_overwritten = returns_a_buffer_again(staged, trying.workload.adapter)
    if is_overwritten:
        yield Overwritten()


def _with_moved_weights(trying: Trying, rewrite: Rewrite, rules: Rules) -> Steps[FurtherInputs]:
    trial = trials.WEIGHTS
    match = yield from with_the_best_weights(trying, rewrite, trial, rules)
    if match.grade == Grade.OK:
        return FurtherInputs(trial, match)
    is_unchanged = trying.checked is not None and resembles(trying.stage(trial).answer(), trying.checked)
    is_unmatched = bool(rewrite.why_unmatched(trial, is_unchanged))
    return FurtherInputs(trial, match, advice=rewrite.hint(trial), has_unmatched_weights=is_unmatched)


def _ignores_a_spike(trying: Trying, spiked: Answer, trial: str) -> Steps[bool]:
    """A dropped tail is a small error in a long sum, like that of a lower precision. But that reads every value."""
    rules = trying.rules
    if not (trying.checked and rules.mode == "values"):
        return False
    share = 20 * rules.precision.tolerance + 10 * trying.rough_error
    return (yield from trying.ask(rulings.stays_behind, (trying.checked, spiked), trial, share, rules.skipped))


def _ignores_the_labels(trying: Trying, answer: Answer) -> Steps[bool]:
    """A mean over many rows hardly moves with their labels. But code that reads them changes at least a last bit."""
    checked, tolerance = trying.checked, trying.rules.precision.tolerance
    if not (checked and trying.rules.mode == "values" and resembles(answer, checked)) or checked.could_be_halves():
        return False
    share = tolerance / 10 if trying.rough_error else tolerance
    return (yield from trying.ask(rulings.moves, trials.LABELS, share))


def _further_inputs(trial: str, trying: Trying) -> Observing:
    if not (yield from trying.has_answer(trial)):
        # A model may refuse other inputs by right. But training gives every model other weights.
        if trial == trials.WEIGHTS and trying.is_drop_in and trying.reference.failed_on(trial):
            yield FurtherInputs(trial, stops_the_model=True)
        return
    workload, further, rewrite = trying.workload, trials.FURTHER[trial], trying.workload.candidate
    rules = trying.rules._replace(where_finite=True, floats_only=bool(further.factor))
    try:
        if rewrite and trial == trials.WEIGHTS:
            yield (yield from _with_moved_weights(trying, rewrite, rules))
            return
        answer = trying.stage(trial).answer()
    except Exception as error:
        outcome, reason = failures.classify(error, Path(workload.job.scratch), {}, workload.adapter)
        if failures.spoils_worker(error) or (
            trying.is_drop_in and (outcome != "error" or isinstance(error, CannotRun))
        ):
            raise
        yield FurtherInputs(trial, raised=reason)
        return
    if trial == trials.LABELS:
        yield FurtherInputs(trial, ignores_change=(yield from _ignores_the_labels(trying, answer)))
        return
    if further.factor and trying.rough_error:
        yield FurtherInputs(trial, far_off=(yield from trying.ask(rulings.beyond_low_precision, answer, trial)))
        return
    if further.is_spike:
        yield FurtherInputs(trial, ignores_change=(yield from _ignores_a_spike(trying, answer, trial)))
        # A mean over a sample of the values moves too, but by another amount, so a lone number is also compared.
        if trial != trials.SCATTERED or any(part.shape not in ((), (1,)) for part in answer.results[0].values()):
            return
    good_enough = Grade.OK if trying.is_drop_in and not (further.is_spike or trying.rough_error) else Grade.APPROXIMATE
    yield FurtherInputs(trial, (yield from trying.match(answer, trial, rules, good_enough)))


def _last_call(trying: Trying) -> Observing:
    assert trying.staged
    if trying.workload.own_code:
        yield from following.later_call(trying, trying.staged.read())
    elif trying.found.facts.check != "properties" and trying.rules.mode != "any-order":
        last, checked = trying.staged.read(), trying.checked
        if not (checked and resembles(last.thinned(KEPT_VALUES), checked, trying.about.precision.tolerance)):
            yield from following.later_call(trying, last)

"""A recipe's first calls on each example: what setting it up costs, and whether new shapes will go on costing that."""

import contextlib
import math
import time

from ..common import messages, method, units
from ..common.messages import OneCall
from ..common.model_facts import Example, ModelFacts
from .case import Case, Entry
from .crew import Crew
from .processes.handle import Failed

# torch warms a CUDA graph up in one call and records it in the next, so only a third shows its speed.
_MOST_LATER_CALLS = 2


def _call(crew: Crew, entry: Entry, example: Example) -> OneCall:
    line = entry.line
    try:
        return crew.ask(line, messages.CallOn(line.variant, example.number), crew.check_limit(line))
    except Failed as failure:
        if example.number:
            failure.reason = f"It fails on an example of {example.shapes or 'another form'}. {failure.reason}"
        raise


def _settle(crew: Crew, entry: Entry, example: Example, first_seconds: float, enough: float) -> float:
    """Call it again until it is fast enough, count what was slower than that as set-up, and give the least time."""
    seconds = [first_seconds]
    while seconds[-1] > enough and len(seconds) <= _MOST_LATER_CALLS:
        seconds.append(_call(crew, entry, example).seconds)
    entry.set_up_seconds += sum(each - min(seconds) for each in seconds[: seconds.index(min(seconds))])
    return min(seconds)


def _go_through_examples(crew: Crew, entry: Entry, examples: list[Example], model: ModelFacts) -> None:
    first, *rest = examples
    so_far = _call(crew, entry, first).set_ups
    set_ups, free, for_values, seen = int(so_far > 0), 0, 0, {first.form}
    repeats, keeps_on = len(examples) - len({each.form for each in examples}), False
    for position, example in enumerate(rest, 1):
        call = _call(crew, entry, example)
        has_set_up, so_far = call.set_ups > so_far, call.set_ups
        if has_set_up or entry.entrant.is_static:
            _settle(crew, entry, example, call.seconds, enough=0)
        set_ups += has_set_up
        free += not has_set_up and example.form not in seen
        for_values += has_set_up and example.form in seen
        seen.add(example.form)
        if for_values > max(1, repeats / 2):  # Once is torch making a size that depends on the data dynamic.
            raise Failed("skipped", "It is set up again for new values of one shape. Keep them out of Python's loops.")
        # An example that is still to come, also in the final, may yet be free.
        keeps_on = set_ups > max(method.SET_UPS_OF_A_GENERAL_RECIPE, (free + len(model.examples) - position - 1) / 2)
        if keeps_on and not model.forms_repeat:
            cost = f"{set_ups} times in {position + 1} examples, which took {units.duration(entry.set_up_seconds)}"
            raise Failed("skipped", f"It is set up again for new shapes: {cost}. Pad the batches to a few shapes.")
    entry.point.compiles = set_ups
    entry.point.any_shape = False if entry.entrant.is_static or keeps_on else bool(free) or None


def _require_near_the_model(crew: Crew, model: Entry, example: Example, seconds: float, usual: float) -> None:
    """The model's first call may have been made when the machine was quieter, so a suspect meets fresh ones."""
    for is_last in [False] * _MOST_LATER_CALLS + [True]:
        if seconds <= max(method.HEAT_DROPS_AT * usual, method.LONG_CALL_SECONDS):
            return
        if not is_last:
            crew.load(model.line)
            usual = max(usual, _call(crew, model, example).seconds)
    raise Failed("skipped", f"Dropped after three calls, as {units.change(seconds / usual)} or more.")


def set_up(crew: Crew, case: Case, entry: Entry, model: ModelFacts, has_raced: bool) -> None:
    """Time a recipe's set-up over the examples in use. A new one that is far slower than the model is dropped."""
    entrant, by_number = entry.entrant, {each.number: each for each in model.examples}
    examples = [by_number[number] for number in case.examples]
    written = case.entries[case.lines[0]]
    # Beside a model that is over the memory limit, a slow recipe may still be the answer.
    usual = (written.point.first_call_s if case.request.fits(written.point.peak_bytes) else None) or math.inf
    with crew.attempt(entry):
        crew.load(entry.line, with_buffers=True)
        start = time.perf_counter()
        crew.first_call(entry)
        first_seconds = entry.point.first_call_s or 0
        entry.set_up_seconds = max(0, time.perf_counter() - start - first_seconds)
        crew.place_afresh(entry.line)  # It may have changed its inputs.
        later = _settle(crew, entry, examples[0], first_seconds, enough=0 if entrant.is_static else usual)
        if not has_raced:
            _require_near_the_model(crew, written, examples[0], later, usual)
        _go_through_examples(crew, entry, examples, model)
    crew.note_compiler_stops(entry)
    if len(entrant.steps) == 1 and not entry.failure:
        with contextlib.suppress(Failed):  # It only explains.
            asking = messages.ListTouched(entry.line.variant, entrant.aims_at, entrant.shows_in_layers)
            entry.point.touched = crew.ask(entry.line, asking)

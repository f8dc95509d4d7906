"""What the check found, short of a wrong result, that the reader of a win needs to know."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..common import units
from ..schema.request import Line
from . import tuning
from .point import Point
from .result import Result
from .standing import Standing, lead_over

_ON = {
    "negated": "negated inputs",
    "scaled up": "inputs scaled up",
    "scaled down": "inputs scaled down",
    "first value": "inputs whose first value is large",
    "last value": "inputs whose last value is large",
    "labels": "other labels",
    "weights": "weights other than ones and zeros",
}
_UNCHECKED = {
    "unstable": (
        "it has no one right answer, since it changes in float64, or with all but equal inputs",
        "Under Compare (compare in a file), write code that picks what has one answer.",
    ),
    "signs": (
        "its vectors have other signs than expected, which a decomposition is free to choose",
        'Under Compare (compare in a file), write code that removes them, such as "result[0], abs(result[1])".',
    ),
    "random": (
        "it is random, and they may draw other random numbers. Only the spread of its values was compared",
        "Under Compare (compare in a file), write code that picks what is not random. Or check shapes only.",
    ),
    "unmatched": (
        "it differs once the model's ones and zeros have other values, but it holds those in a form of its own",
        "Keep the model's layers under their names, and derive its own from those.",
    ),
    "untried": (
        "the model itself fails once its ones and zeros have other values, or it cannot be copied to try that",
        "Have Model build new layers each time, and let them take any weights.",
    ),
    "reshaped": (
        "they hold that state in another form than the first variant",
        "Return it from the code, in the first variant's form.",
    ),
}
_LONGEST_NAMES = 32
_MOST = 2 / 3


class Caution(NamedTuple):
    kind: str
    message: str
    remedy: str
    could_change_answer: bool = True
    named_gist: str = ""
    """A few words for the headline that say whom it is about."""
    lines: Sequence[Line] = ()


def named(result: Result, points: list[Point]) -> str:
    first = result.name(points[0].line) + (f" at {result.grid.name(points[0].case)}" if result.grid.axes else "")
    return f"{first} (and {units.counted(len(points) - 1, 'other timing')})" if len(points) > 1 else first


def _lines(points: list[Point]) -> list[Line]:
    return list(dict.fromkeys(point.line for point in points))


def _gist(points: list[Point], of_one: str, of_several: str) -> str:
    names = list(dict.fromkeys(units.quoted(point.line.variant) for point in points))
    who = units.joined(names) if len(units.joined(names)) <= _LONGEST_NAMES else units.counted(len(names), "variant")
    return f"{who} {of_several if names[1:] else of_one}"


def _other_inputs(result: Result) -> Iterator[Caution]:
    if not (points := [point for point in result.timed if point.measured.facts.fails_on]):
        return
    told = []
    for line in _lines(points):
        trials = dict.fromkeys(
            trial for point in points if point.line == line for trial in point.measured.facts.fails_on
        )
        where = units.joined([_ON.get(trial, trial) for trial in trials])
        told.append(f"{result.name(line)} agrees on these inputs, but gives other results on {where}.")
    remedy = "Trust it only if your data is never like that. To see the difference, draw such inputs."
    yield Caution(
        "other_inputs",
        " ".join(told),
        remedy,
        True,
        _gist(points, "fails", "fail") + " on other inputs",
        _lines(points),
    )


def _setup_undoes_a_lead(result: Result, point: Point) -> bool:
    """Most of the saving is enough, since a setup is not timed as carefully as a call."""
    setup = point.measured.facts.setup_s
    return setup is not None and any(
        setup - (other.measured.facts.setup_s or 0) >= _MOST * (other.timing.value - point.timing.value)
        for other in result.contenders(point.case)
        if other is not point and lead_over(result, point, other)
    )


def _work_in_the_setup(result: Result, leads: dict[int, Standing]) -> Iterator[Caution]:
    points = [point for point in result.timed if _setup_undoes_a_lead(result, point)]
    leading = [point for point in points if point.case in leads and point.line in leads[point.case].front]
    if points := leading or points:
        setup, call = units.duration(points[0].measured.facts.setup_s or 0), units.duration(points[0].timing.value)
        message = (
            f"The untimed setup of {named(result, points)} does part of the work on the inputs. It takes {setup}, "
            f"beside {call} a call, so counting it would undo most or all of the lead."
        )
        remedy = "If the inputs are new in each call, move that work into the timed code."
        yield Caution(
            "work_in_setup",
            message,
            remedy,
            bool(leading),
            _gist(points, "works in its", "work in their") + " untimed setup",
            _lines(points),
        )


def _unchecked_parts(result: Result) -> Iterator[Caution]:
    for cause, (why, remedy) in _UNCHECKED.items():
        points = [point for point in result.timed if cause in point.measured.facts.unchecked.values()]
        parts = [label for point in points for label, each in point.measured.facts.unchecked.items() if each == cause]
        if parts := list(dict.fromkeys(label.partition(" of call ")[0] for label in parts)):
            parts[0] = f"the {parts[0]}" if parts[0] == "result" else parts[0]
            what = parts[0] if len(parts) == 1 else f"{parts[0]} and {units.counted(len(parts) - 1, 'more part')}"
            names = units.joined(list(map(result.name, _lines(points))))
            gist = f"{what if len(what) <= _LONGEST_NAMES else 'a part'} could not be checked"
            message = f"For {names}, {what} could not be checked: {why}."
            is_of_weights = cause in ("unmatched", "untried")
            is_of_the_model = result.request.model and not is_of_weights
            advice = "Have the model return only what has one right answer." if is_of_the_model else remedy
            if result.candidates:
                gist = _gist(points, "is", "are") + (
                    " unchecked on trained weights" if is_of_weights else " partly unchecked"
                )
            yield Caution("unchecked_part", message, advice, True, "" if cause == "reshaped" else gist, _lines(points))


def _idle_compilers(result: Result) -> Iterator[Caution]:
    points = [point for point in result.timed if point.measured.facts.compiles_nothing]
    if points:
        message = (
            f"{named(result, points)} asks for torch.compile, but its timed call runs nothing that was compiled. "
            "torch.compile(model) compiles only a call of what it returns, so generate and encode use the plain module."
        )
        remedy = "Compile in place, as in model.forward = torch.compile(model.forward), or call what was compiled."
        gist = _gist(points, "compiles", "compile") + " nothing"
        yield Caution("nothing_compiled", message, remedy, True, gist, _lines(points))


def _reused_buffers(result: Result) -> Iterator[Caution]:
    points = [point for point in result.timed if "reused_buffer" in point.doubts]
    if points:
        message = f"{named(result, points)} returns the same memory every time, so a call overwrites the last result."
        remedy = "Return a new array. If you mean to reuse one, make it in the setup."
        yield Caution(
            "reused_buffer", message, remedy, True, _gist(points, "reuses", "reuse") + " a buffer", _lines(points)
        )


def _constant_output(result: Result) -> Iterator[Caution]:
    points = [point for point in result.timed if point.has_constant_reference]
    if points:
        who = "The model" if result.request.model else "The first variant"
        message = f"{who} gives the same output for every input, so code that skips all the work would pass the check."
        remedy = "Mend that code, or the shapes or values of its inputs."
        yield Caution("constant_output", message, remedy, True, "", _lines(points))


def about_the_check(result: Result, leads: dict[int, Standing]) -> Iterator[Caution]:
    yield from _constant_output(result)
    yield from _other_inputs(result)
    yield from _reused_buffers(result)
    yield from _work_in_the_setup(result, leads)
    yield from _unchecked_parts(result)
    if result.reference and tuning.disagrees_with_itself(result):
        message = f"The configurations of {result.name(result.reference)} disagree, and its first may be the wrong one."
        remedy = "Put a plain variant before it, to check them against."
        yield Caution("no_reference", message, remedy, True, "its configurations disagree", [result.reference])
    if greedy := [point for point in result.timed if point.measured.facts.cores_used]:
        used = f"{greedy[0].measured.facts.cores_used:.1f} cores"
        message = f"{named(result, greedy)} used {used} where it was given fewer threads."
        remedy = "Set that library's own thread count in the setup, so that the race is even."
        yield Caution("more_cores", message, remedy, True, _gist(greedy, "uses", "use") + " more cores", _lines(greedy))
    if reusing := [point for point in result.timed if point.measured.facts.reuses_answer]:
        where = named(result, reusing)
        message = f"The answer of {where} was computed before the timed call, so its time leaves out the work."
        remedy = "Move the work from the setup or the cache into the code."
        yield Caution(
            "reused_answer", message, remedy, True, _gist(reusing, "reuses", "reuse") + " an answer", _lines(reusing)
        )
    yield from _idle_compilers(result)
    if weak := [point for point in result.timed if point.measured.facts.passing_input]:
        message = f"These inputs make a weak check: {weak[0].measured.facts.passing_input}, unchanged, would pass it."
        remedy = "Unless the code only copies, draw inputs that it changes more, and read the errors."
        # Where every result is exact, the code only copies and the check has nothing more to find.
        yield Caution("weak_check", message, remedy, any(point.measured.error for point in weak))
    if recast := next((point for point in result.timed if point.measured.facts.recast_input), None):
        name, dtype = recast.measured.facts.recast_input, result.request.dtype_at(recast.params)
        message = f"{name} was made in half precision, but ran as {dtype} like every floating input."
        yield Caution("recast", message, "Cast it in the variant's setup, or sweep dtype.")
    if result.header.check != "shape" and any(point.measured.facts.answer_changes for point in result.timed):
        message = "The first variant's answer changes from call to call, so only first calls were compared."
        yield Caution("answer_changes", message, "If that is not meant, clear the state that it keeps.")

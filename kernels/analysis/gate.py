"""Whether a run, or a pair of runs, fails a CI step.

Each condition holds, does not hold, or could not be told. A step passes only if each was seen not to hold.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..common import units
from ..common.messages import runs_backward
from ..schema.request import Failure, Line
from . import environments, stats, suspects
from .compare import Compared
from .point import Point
from .result import Result

Sentences = Mapping[Failure, Iterable[str]]
_ASKED = {"slower": "slower", "wrong": "wrong", "error": "failing"}


class Answer(NamedTuple):
    holding: list[str]
    untested: list[str]
    unconfirmed: list[str]
    """Close calls that were measured and stayed open. They fail nothing."""

    @property
    def failures(self) -> list[str]:
        return self.holding + self.untested

    def as_json(self) -> dict[str, list[str]]:
        return {"failures": self.failures, "untested": self.untested, "unconfirmed": self.unconfirmed}


def _answer(conditions: Sequence[Failure], holding: Sentences, untested: Sentences, close: Iterable[str]) -> Answer:
    """A cause that left several conditions untested is told once."""
    held = list(dict.fromkeys(told for condition in conditions for told in holding[condition]))
    causes = defaultdict(list)
    for condition in dict.fromkeys(conditions):
        for cause in dict.fromkeys(untested[condition]):
            causes[cause].append(_ASKED[condition])
    told = {cause: "The cause is above." if cause in held else cause for cause in causes}
    unknown = (
        f"The gate could not tell whether anything is {' or '.join(causes[each])}. {told[each]}" for each in causes
    )
    return Answer(held, list(dict.fromkeys(unknown)), list(close) if "slower" in conditions else [])


def _at(result: Result, line: Line, case: int) -> str:
    return result.name(line) + (f" at {result.grid.name(case)}" if result.grid.axes else "")


def _takes(result: Result, point: Point, ratio: stats.Estimate, other: str) -> str:
    figure = "{} times as long ({} to {})".format(*map(units.three_digits, ratio))
    return f"{_at(result, point.line, point.case)} takes {figure} as {other}."


def _is_missing(result: Result, point: Point) -> bool:
    """A variant that does not apply to a case is not missing, unless it applies in another environment."""
    if point.outcome != "unsupported":
        return point.has_failed or point.outcome == "skipped"
    facts, home = result.backends.get(point.line.backend), point.line.backend.python
    twins = (result.request.twin(other.line, home) for other in result.at(point.case) if other.outcome != "unsupported")
    return bool(facts and not facts.available) or point.line in twins


def _gaps(result: Result) -> Iterator[str]:
    """All that the run set out to measure, and lacks."""
    state, planned = result.run.state, result.request.grid().cases
    if state.status != "done":
        ending = result.ending().replace("interrupted", "was interrupted") or "has not finished"
        yield f"The run {ending}. {state.message}".strip()
    else:
        for case in (case for case, params in enumerate(result.cases) if params in planned):
            present = [point.line for point in result.at(case)]
            yield from (
                f"{_at(result, line, case)} is not in the run." for line in result.planned_lines if line not in present
            )
    if result.run.unreadable_lines:
        yield "Part of the stored run cannot be read."
    for point in result.points:
        if _is_missing(result, point):
            yield f"{_at(result, point.line, point.case)} has no time. {point.reason}"


def _never_ran(result: Result, counts: Callable[[Point], bool]) -> Iterator[str]:
    """A user's variant that gave nothing at any case, unless the run's own backends or pass left it out."""
    written = result.request.written()
    raced = {(each.name, each.framework) for each in written.variants} if written else set()
    raced |= {(name, "torch") for name in result.candidates}
    for line in (line for line in result.lines if line.written in raced):
        points = [point for point in result.points if point.line == line]
        due = [point for point in points if line.backend.traits.differentiates or not runs_backward(point.params)]
        if due and all(p.outcome == "unsupported" and not (counts(p) or _is_missing(result, p)) for p in due):
            yield f"{result.name(line)} has no time at all. {due[0].reason} Or leave it out with --variant."


def _unseen(result: Result) -> Iterator[str]:
    """What leaves every condition untested."""
    if not result.timed and not any(_gaps(result)):
        yield "Nothing was timed."
    for each in environments.alike(result):
        if not each.has_own_copies:
            yield f"{each.told} Install the code under test in each, and not as editable from one folder."


def _errors(result: Result) -> Iterator[str]:
    yield from _gaps(result)
    for point in result.timed:
        if result.base_of(point.line) not in result.lines:
            where = _at(result, point.line, point.case)
            yield f"{where} has nothing to be compared with: the environments chose different devices."


def _wrong(result: Result) -> Iterator[str]:
    for point in result.points:
        if point.outcome in ("wrong", "approximate") or point.measured.facts.least_tolerance:
            outcome = "wrong" if point.outcome == "wrong" else "approximate"
            yield f"{_at(result, point.line, point.case)} is {outcome}. {point.reason}"
        for each in point.tuned.failed if point.tuned and point.outcome != "wrong" else ():
            if each.outcome in ("wrong", "approximate"):
                where = _at(result, point.line, point.case)
                yield f"{where} is {each.outcome} with {units.settings(each.values)}. {each.reason}"


def _without_a_reference(result: Result) -> Iterator[str]:
    for point in (point for point in result.timed if point.check == "unchecked"):
        why = next(
            (note for note in point.measured.notes if note.startswith("Unchecked")), "The first variant gave no result."
        )
        yield f"{_at(result, point.line, point.case)} was not checked. {why}"


def _not_checked(result: Result) -> Iterator[str]:
    checks = {point.check for point in result.points if point.latency or point.was_only_checked}
    if "off" in checks:
        yield "The result check is off. Turn it on."
    elif checks == {"reference"} and all(point.outcome in ("ok", "unsupported") for point in result.points):
        yield "Only the first variant ran, so no result was compared. Add a variant or an environment."
    yield from _without_a_reference(result)
    if any(point.has_constant_reference for point in result.timed):
        yield "The reference gives the same output for every input, so nothing can be checked against it."
    for point in result.timed:
        if parts := point.measured.facts.unchecked:
            where = _at(result, point.line, point.case)
            remedy = "See the warning." if result.request.model else "Say with compare what must agree."
            yield f"Of {where}, {units.joined(list(parts))} could not be compared. {remedy}"
    yield from [*_gaps(result), *_unseen(result), *_never_ran(result, lambda point: point.was_only_checked)]


def _not_timed(result: Result) -> Iterator[str]:
    yield from [*_gaps(result), *_unseen(result), *_never_ran(result, lambda point: False)]
    for point in (point for point in result.points if point.outcome == "wrong"):
        yield f"{_at(result, point.line, point.case)} is wrong. {point.reason}"


def _not_paired(result: Result) -> Iterator[str]:
    yield from _not_timed(result)
    for point in (point for point in result.timed if not point.ratio):
        base = result.name(result.base_of(point.line) or point.line)
        yield f"{_at(result, point.line, point.case)} was not timed beside its baseline, {base}."
    if result.timed and all(point.verdict == "baseline" for point in result.timed) and not any(_not_timed(result)):
        yield "Only the baseline was timed. Add a variant or an environment."


def of_a_run(result: Result) -> Answer:
    def told(judged: suspects.Judged) -> list[str]:
        return [_takes(result, p, ratio, result.name(result.base_of(p.line) or p.line)) for p, ratio in judged]

    still_open, margin = suspects.with_status(result, "suspect"), result.request.margin
    close = [(point, ratio) for point, ratio in still_open if suspects.is_close_call(ratio, margin)]
    scattered = [
        f"{each} Its times are too scattered. Run it on a quieter machine."
        for each in told([e for e in still_open if e not in close])
    ]
    return _answer(
        result.request.fail_if,
        {"slower": told(suspects.with_status(result, "slower")), "wrong": _wrong(result), "error": _errors(result)},
        {
            "slower": [*_not_paired(result), *scattered],
            "wrong": _not_checked(result),
            "error": [*_unseen(result), *_without_a_reference(result)],
        },
        told(close),
    )


def _unmatched(result: Result, matched: list[Point], other: str) -> Iterator[str]:
    for point in (point for point in result.timed if point not in matched):
        yield f"{_at(result, point.line, point.case)} has no time in the {other} run to be compared with."


def between(compared: Compared, conditions: Sequence[Failure]) -> Answer:
    """Two stored runs cannot be timed again, so the allowance between runs stands in for that."""
    first, second = compared.first, compared.second
    slower, close, scattered = [], [], []
    for match in compared.matches:
        told = _takes(second, match.second, match.allowed, "in the first run")
        if match.verdict == "slower":
            slower.append(told)
        elif match.verdict == "unresolved" and compared.is_scattered(match.ratio):
            scattered.append(f"{told} Its times are too scattered. Race both versions in one run.")
        elif match.verdict == "unresolved" and match.ratio.low > 1 + first.request.margin:
            close.append(told)
    turned_wrong = [before for before, after in compared.stopped_working if after.outcome in ("wrong", "approximate")]
    lost = list(_unmatched(first, [match.first for match in compared.matches] + turned_wrong, "second"))
    obstacle = [why] if (why := compared.why_not_judged()) else []
    not_compared = obstacle or [*lost, *_unmatched(second, [match.second for match in compared.matches], "first")]
    return _answer(
        conditions,
        {"slower": slower, "wrong": _wrong(second), "error": [*lost, *_errors(second)]},
        {
            "slower": [
                *not_compared,
                *scattered,
                *_not_timed(second),
                *(f"In the first run: {each}" for each in _not_timed(first)),
            ],
            "wrong": _not_checked(second),
            "error": [*_unseen(second), *([] if first.timed else obstacle)],
        },
        close,
    )

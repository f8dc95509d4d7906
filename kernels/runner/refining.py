"""Adds to a run that has its points: more samples where it is open or suspect, and sizes where its lead changes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from ..analysis import suspects
from ..analysis.crossovers import cases_within, values_to_try
from ..analysis.result import Result
from ..analysis.standing import open_at, open_lines
from ..analysis.stopping import Question
from ..common import method, units
from ..common.errors import Refused
from ..common.units import Params
from ..schema.records import AddedCase, Retrial
from ..schema.request import MAX_BUDGET, Line, Request
from .case import Case
from .journal import Journal
from .planning import cost
from .scheduler import Scheduler
from .tuning import configure

# Enough to narrow two changes of lead from a thousandfold gap each.
_MOST_ADDED_CASES = 16


def _case(result: Result, number: int, params: Params, lines: Iterable[Line], budgets: int) -> Case:
    # A quick run, as Live makes, is refined as an ordinary one would be.
    request = result.request.changed(budget=min(MAX_BUDGET, budgets * max(result.request.budget, Request().budget)))
    earlier = [point.measured for point in result.timed if point.measured.case == number]
    # An added case borrows its recipes from the others.
    points = sorted(result.points, key=lambda point: point.measured.case == number)
    entrants = {point.line: point.entrant for point in points if point.entrant}
    lines = list(lines)
    apart = [line for line in lines if line in entrants and entrants[line].own_process and line != result.baseline]
    lines = [line for line in lines if line not in apart[method.PROCESSES_AT_ONCE :]]
    case = Case(request, number, params, lines, result.reference_at(params), earlier, entrants.values())
    case.baseline, case.base_environment = result.baseline, result.base_environment
    if number in result.examples:
        case.examples = tuple(each.number for each in result.examples[number].items)
    return case


def _race(scheduler: Scheduler, journal: Journal, result: Result, cases: list[Case], doing: str) -> None:
    """Nothing is stored from code or a library that has changed since the run, which would mix two things in a line."""
    lines = [line for case in cases for line in case.lines]
    for worker in [scheduler.pool.usual_worker(line.backend) for line in lines]:
        now, then = worker.facts(), result.backends[worker.backend]
        if now.available and now.version != then.version:
            raise Refused(f"{then.label} was {then.version} and is now {now.version}, so nothing was added. Run again.")

    timed = {(point.line, point.measured.case) for point in result.timed}

    def announced() -> Iterator[Case]:
        for case in cases:
            journal.report("running", f"{doing} at {journal.name(case.params)}")
            yield case

    def unchanged(case: Case) -> Case:
        if changed := [name for name, digest in case.modules.items() if result.modules.get(name, digest) != digest]:
            raise Refused(f"{units.joined(changed)} changed since this run, so nothing was added to it. Run it again.")
        for entry in (case.entries[line] for line in case.lines):
            if entry.failure and (entry.line, case.number) in timed:
                journal.log_failures(case)
                where = f"{result.name(entry.line)} at {journal.name(case.params)}"
                raise Refused(f"{where} no longer works, so it keeps the samples that it had. {entry.failure.reason}")
        return case

    journal.follow(map(unchanged, scheduler.race(announced(), len(cases))), len(cases))


def _add_samples(scheduler: Scheduler, journal: Journal, result: Result, due: Mapping[int, list[Line]]) -> None:
    numbers = {point.case: point.measured.case for point in result.points}
    cases = [_case(result, numbers[at], result.cases[at], lines, method.MORE_BUDGETS) for at, lines in due.items()]
    for case in cases:  # The user may be asking about an interval that is only wider than the margin.
        case.question = Question(result.request.margin, min(result.request.margin, method.PRECISION))
    _race(scheduler, journal, result, cases, "Adding samples")


def add_samples(scheduler: Scheduler, journal: Journal) -> None:
    result = Result(journal.folder.read())
    _add_samples(scheduler, journal, result, open_lines(result))


def retry_suspects(scheduler: Scheduler, journal: Journal) -> None:
    """Each time in fresh workers, since a process can be slow by the luck of its memory's layout."""
    while points := suspects.to_retry(result := Result(journal.folder.read())):
        scheduler.pool.dismiss(*scheduler.pool.workers)
        wanted: dict[int, set[Line | None]] = defaultdict(set)
        for point in points[: method.PROCESSES_AT_ONCE if scheduler.subject.search else None]:
            wanted[point.case] |= {point.line, result.base_of(point.line)}
            first = 1 + max(sample.block for other in result.ranked(point.case) for sample in other.measured.samples)
            journal.folder.append(Retrial(line=point.line, case=point.measured.case, first_block=first))
        due = {case: [line for line in result.lines if line in lines] for case, lines in wanted.items()}
        _add_samples(scheduler, journal, result, due)


def _accepts(scheduler: Scheduler, axis: str, value: float) -> bool:
    try:
        scheduler.subject.axis(axis).accept(value)
    except Refused:  # An axis that takes only the values it lists.
        return False
    return True


def _case_at(result: Result, axis: str, value: float) -> Case:
    """With the lines that were timed on either side, unless they were too slow at the larger."""
    above = next(case for case, params in enumerate(result.cases) if params[axis] > value)  # type: ignore[operator]
    too_slow = {p.line for p in result.at(above) if p.outcome in ("skipped", "timeout", "out_of_memory")}
    timed = {point.line for case in (above - 1, above) for point in result.ranked(case)}
    added = [each.case for each in result.run.records if isinstance(each, AddedCase)]
    number = 1 + max([result.request.grid().count - 1, *added])
    lines = [line for line in result.lines if line in timed - too_slow]
    if any(point.entrant for point in result.points):  # Among so many, only the leaders matter.
        leaders = {point.line for case in (above - 1, above) for point in result.contenders(case)[:2]}
        lines = [line for line in lines if line in {*leaders, result.reference, result.baseline}]
    case = _case(result, number, result.cases[above] | {axis: value}, lines, budgets=1)
    work = cost.work_of_cases(result.request.changed(sweep=result.request.sweep | {axis: [value]}))
    case.opening = [AddedCase(case=number, value=value, work=work[0] if work else None)]
    return case


def _narrow(scheduler: Scheduler, journal: Journal, axis: str) -> None:
    for step in range(_MOST_ADDED_CASES):
        result = Result(journal.folder.read())
        if not (values := [value for value in values_to_try(result) if _accepts(scheduler, axis, value)]):
            return
        journal.progress = max(journal.progress, step / (step + len(values) + 1))
        configure(scheduler, journal, case := _case_at(result, axis, values[0]))
        _race(scheduler, journal, result, [case], "Looking for the crossover")


def find_crossovers(scheduler: Scheduler, journal: Journal) -> None:
    if axis := journal.grid.numeric_axis:
        _narrow(scheduler, journal, axis)
        result = Result(journal.folder.read())
        question = Question.verdict_only(result.request.margin)
        due = {case: lines for case in cases_within(result) if (lines := open_at(result, case, question))}
        _add_samples(scheduler, journal, result, due)
        _narrow(scheduler, journal, axis)

"""Adds to a run that has its points: more samples where it is open or suspect, and sizes where its lead changes."""

from collections import defaultdict

from ..analysis import gate
from ..analysis.crossovers import close_calls, values_to_try
from ..analysis.result import Result
from ..analysis.standing import open_lines
from ..model import units
from ..model.errors import Refused
from ..model.messages import TIMED
from ..model.units import Params
from ..records import AddedCase, MoreSamples, Retrial
from ..request import Line, Request
from .case_run import CaseRun
from .context import Context
from .planning import cost
from .processes.conditions import Watch
from .visits import Visits

_MORE_BUDGETS = 4
# Enough to narrow two changes of lead from a thousandfold gap each.
_MOST_ADDED_CASES = 16
# A quick run, as Live makes, is refined as an ordinary one would be.
_USUAL_BUDGET = Request().budget


def _check(context: Context, case_run: CaseRun, result: Result, params: Params, is_new: bool) -> Watch:
    """Code that has changed since the run began would mix two things in one line."""
    case_run.check(result.reference_at(params), context.probed, is_thorough=is_new)
    if changed := [name for name, digest in case_run.modules.items() if result.modules.get(name, digest) != digest]:
        raise Refused(f"{units.joined(changed)} changed since this run, so nothing was added to it. Run it again.")
    return context.warm_up(case_run)


def _start_workers(context: Context, result: Result, lines: list[Line]) -> None:
    for worker in [context.pool.worker(context.isolation.setup(line)) for line in lines]:
        now, then = worker.facts(), result.backends[worker.backend]
        if now.available and now.version != then.version:
            raise Refused(f"{then.label} was {then.version} and is now {now.version}, so nothing was added. Run again.")


def _add_samples(context: Context, result: Result, due: dict[int, list[Line]]) -> None:
    _start_workers(context, result, [line for lines in due.values() for line in lines])
    budget = min(600, _MORE_BUDGETS * max(context.request.budget, _USUAL_BUDGET))
    visits = Visits(context, len(due), keeps_points=True)
    for case, lines in due.items():
        params, number = result.cases[case], result.at(case)[0].measured.case
        context.report("running", f"Adding samples at {context.name(params)}")
        earlier = {point.line: point.measured.samples for point in result.ranked(case)}
        with context.case_run(params, lines, budget) as case_run:
            watch = _check(context, case_run, result, params, is_new=False)
            sampler = case_run.sampler(result.baseline, earlier)
            points = visits.begin(case_run, number, params, result.reference_at(params), sampler)
        if failed := next((point for point in points if point.outcome not in TIMED), None):
            where = f"{result.name(failed.line)} at {context.name(params)}"
            raise Refused(f"{where} no longer works, so it keeps the samples that it had. {failed.reason}")
        added = [MoreSamples(line=p.line, case=number, samples=p.samples[len(earlier[p.line]) :]) for p in points]
        context.folder.append(watch.conditions(number), *added)
    visits.finish()


def add_samples(context: Context) -> None:
    result = Result(context.folder.read())
    _add_samples(context, result, open_lines(result))


def retry_suspects(context: Context) -> None:
    """Each time in fresh workers, since a process can be slow by the luck of its memory's layout."""
    while suspects := gate.to_retry(result := Result(context.folder.read())):
        context.pool.dismiss(*context.pool.workers)
        wanted: dict[int, set[Line | None]] = defaultdict(set)
        for point in suspects:
            wanted[point.case] |= {point.line, result.base_of(point.line)}
        for point in suspects:
            timed = (other for other in result.at(point.case) if other.line in wanted[point.case])
            first = 1 + max(sample.block for other in timed for sample in other.measured.samples)
            context.folder.append(Retrial(line=point.line, case=point.measured.case, first_block=first))
        _add_samples(
            context, result, {case: [line for line in result.lines if line in wanted[case]] for case in wanted}
        )


def _accepts(context: Context, axis: str, value: float) -> bool:
    try:
        context.subject.axis(axis).accept(value)
    except Refused:  # An axis that takes only the values it lists.
        return False
    return True


def _add_case(context: Context, result: Result, axis: str, value: float) -> None:
    above = next(case for case, params in enumerate(result.cases) if params[axis] > value)  # type: ignore[operator]
    params = result.cases[above] | {axis: value}
    too_slow = {p.line for p in result.at(above) if p.outcome in ("skipped", "timeout", "out_of_memory")}
    timed = {point.line for case in (above - 1, above) for point in result.ranked(case)}
    lines = [line for line in result.lines if line in timed - too_slow]
    number = 1 + max(
        [context.grid.count - 1, *(each.case for each in result.run.records if isinstance(each, AddedCase))]
    )
    _start_workers(context, result, lines)
    context.report("running", f"Looking for the crossover at {context.name(params)}")
    with context.case_run(params, lines, max(context.request.budget, _USUAL_BUDGET)) as case_run:
        watch = _check(context, case_run, result, params, is_new=True)
        sampler = case_run.sampler(result.baseline)
        points = Visits(context, 1).begin(case_run, number, params, result.reference_at(params), sampler)
    work = cost.work_of_cases(context.request.changed(sweep=context.request.sweep | {axis: [value]}))
    added = AddedCase(case=number, value=value, work=work[0] if work else None)
    context.folder.append(added, watch.conditions(number), *points)


def _narrow(context: Context, axis: str) -> None:
    for step in range(_MOST_ADDED_CASES):
        result = Result(context.folder.read())
        if not (values := [value for value in values_to_try(result) if _accepts(context, axis, value)]):
            return
        context.progress = max(context.progress, step / (step + len(values) + 1))
        _add_case(context, result, axis, values[0])


def find_crossovers(context: Context) -> None:
    if axis := context.grid.numeric_axis:
        _narrow(context, axis)
        result = Result(context.folder.read())
        _add_samples(context, result, close_calls(result))
        _narrow(context, axis)

"""A run's first task: start its backends, and race every line at every case."""

import contextlib
from collections.abc import Iterator, Sequence

from ..common.messages import TimeEmptyCall, runs_backward
from ..schema.backend import Backend
from ..schema.records import BackendFacts, Lineup
from ..schema.request import Line, pick_line
from .case import Case
from .dropping import Dropouts
from .journal import Journal
from .planning import environments, plan
from .processes import probes
from .processes.handle import Failed
from .scheduler import Scheduler
from .tuning import configure

Started = dict[Backend, BackendFacts]
_PREVIEW_BUDGET = 0.01
# A larger case takes longer to load twice than a backend takes to start.
_MOST_PREVIEW_BYTES = 2**22


def _resolve(scheduler: Scheduler, asked: Sequence[Backend]) -> list[BackendFacts]:
    """In their order. One that its environment cannot run is not started."""
    known = [environments.inspect(python) for python in environments.pythons(scheduler.request)]
    homes = {backend: known[backend.python - 1] for backend in asked if backend.python}
    blocked = {backend: reason for backend, home in homes.items() if (reason := home.obstacle(backend))}
    started = probes.resolve(scheduler.pool, [each for each in asked if each not in blocked], scheduler.request.card)
    found = {}
    for backend in asked:
        if backend in blocked:
            facts = BackendFacts(name=backend.candidates()[-1], available=False, reason=blocked[backend])
        else:
            facts = started[backend]
        if home := homes.get(backend):
            facts.python, facts.versions = home.python.given, environments.telling_versions(home, known)
        found[facts.name] = facts
    return list(found.values())


def _start(scheduler: Scheduler, journal: Journal, asked: Sequence[Backend]) -> Started:
    pool, found = scheduler.pool, _resolve(scheduler, asked)
    for facts in found:
        if worker := pool.workers.get(pool.usual(facts.name)):
            journal.log(f"{facts.name} did not start", worker.start_failure)
        if facts.available:
            with contextlib.suppress(Failed):
                seconds = pool.ask(pool.usual_worker(facts.name), TimeEmptyCall(scheduler.request.clock), 60)
                facts.empty_call_s = max(seconds, 1e-12)
    return {facts.name: facts for facts in found}


def _reference(scheduler: Scheduler, backends: Started, backward: bool) -> Line | None:
    """The subject's own choice, whichever variants and backends race."""
    if not (written := scheduler.subject.reference(backward)):
        return None
    variant, framework = written
    numbers = environments.numbers_for(scheduler.request, written)
    started = [backend for backend, facts in backends.items() if facts.available]
    able = [backend for backend in started if backend.framework == framework and backend.python in numbers]
    able.sort(key=lambda backend: backend.traits.compiles_calls)
    return Line(variant, able[0] if able else _resolve(scheduler, [Backend.of(framework, python=numbers[0])])[0].name)


def _rule_out(case: Case, backends: Started, dropouts: Dropouts) -> None:
    for line in case.lines:
        entry = case.entries[line]
        if reason := plan.why_not(case.request, line, case.params):
            entry.failure = Failed("unsupported", reason)
        elif reason := backends[line.backend].reason:
            entry.failure = Failed("error" if line.backend.python else "unsupported", reason)
        elif reason := dropouts.reason(line, case.number):
            entry.failure = Failed("skipped", reason)


def _preview(scheduler: Scheduler, journal: Journal, asked: list[Backend]) -> None:
    """A quick race at the first case, so that a page has points while other backends open a device and compile.

    The race of all lines then takes its place.
    """
    request, work = scheduler.request, journal.header.work
    opened = {worker.backend.family for worker in scheduler.pool.workers.values() if worker.opened}
    quick = [each for each in asked if not each.traits.compile_seconds or each.family in opened]
    is_small = work and work[0].bytes_moved < _MOST_PREVIEW_BYTES
    if not (scheduler.watched and is_small and 0 < len(quick) < len(asked)) or request.baseline or request.pythons:
        return
    backends = _start(scheduler, journal, quick)
    lines = [line for line in plan.lineup(request, list(backends)) if line.written in scheduler.subject.variants()]
    if lines:
        case = Case(request.changed(budget=_PREVIEW_BUDGET, tune=False), 0, journal.grid.cases[0], lines)
        case.opening = [*backends.values(), Lineup(lines=lines)]
        _rule_out(case, backends, Dropouts(journal.header))
        configure(scheduler, journal, case)
        journal.follow(scheduler.race([case]))


def _cases(scheduler: Scheduler, journal: Journal, backends: Started) -> Iterator[Case]:
    """Each is made once the one before it has its first points, which may show a line to be too slow for it."""
    request, lines = scheduler.request, plan.lineup(scheduler.request, list(backends))
    passes = {False, *map(runs_backward, journal.grid.cases)}
    references = {backward: _reference(scheduler, backends, backward) for backward in passes}
    for line in lines:  # Those that have workers of their own start side by side.
        if backends[line.backend].available:
            scheduler.pool.worker(scheduler.crew.setup(line))
    baseline, dropouts = pick_line(lines, request.baseline) if request.baseline else None, Dropouts(journal.header)
    # A slow line is the very answer where versions are raced, or a gate is to judge it.
    kept = lines if request.fail_if or len(request.pythons) > 1 else []
    for number, params in enumerate(journal.grid.cases):
        case = Case(request, number, params, lines, references[runs_backward(params)])
        case.baseline, case.base_environment = (
            baseline,
            request.base_environment(baseline or lines[0], request.baseline),
        )
        _rule_out(case, backends, dropouts)
        if number:
            journal.report("running", f"Measuring {journal.name(params)}")
        else:  # Stored with the first points, so that no page is redrawn while those are timed.
            lineup = Lineup(lines=lines, reference=references[False], backward_reference=references.get(True))
            case.opening = [*backends.values(), lineup]
        configure(scheduler, journal, case)
        yield case
        baseline = baseline or next(iter(case.exact_lines()), None)
        dropouts.judge(number, list(map(case.measured, lines)), needed=[baseline, *references.values(), *kept])


def _asked(scheduler: Scheduler) -> list[Backend]:
    wanted = {line.backend for line in plan.lineup(scheduler.request)}
    return [backend for backend in plan.asked_backends(scheduler.request) if backend in wanted]


def start_backends(scheduler: Scheduler, journal: Journal) -> Started:
    return _start(scheduler, journal, _asked(scheduler))


def measure(scheduler: Scheduler, journal: Journal) -> None:
    _preview(scheduler, journal, _asked(scheduler))
    count = journal.grid.count
    journal.follow(scheduler.race(_cases(scheduler, journal, start_backends(scheduler, journal)), count), count)

"""The untimed pass: each point's profile, and the limits of each device."""

from ..analysis import limits, roofline
from ..analysis.cautions import BUSY_CORES
from ..analysis.result import Result
from ..common import messages
from ..schema.backend import Backend
from ..schema.records import Ceilings, Explained, NoCeilings, Profile
from ..storage.cache import MachineCache
from .case import Case, Entry
from .crew import Crew
from .journal import Journal
from .processes.conditions import Watch
from .processes.handle import Failed
from .processes.pool import Pool
from .scheduler import Scheduler

_CEILINGS_SECONDS = 300


def _add_ceilings(pool: Pool, journal: Journal, backend: Backend, earlier: Ceilings | None = None) -> None:
    """With `earlier`, they are measured whatever the cache holds, and the better of each figure stands."""
    request, cache = journal.header.request, MachineCache()
    dtypes = sorted(request.dtypes())
    key = "ceilings", backend, dtypes, request.threads, request.tf32
    is_cached = not backend.python  # Nothing tells when another environment changes.
    if is_cached and not earlier and (cached := cache.get(*key)):
        journal.folder.append(Ceilings.model_validate(cached))
        return
    worker = pool.usual_worker(backend)
    watch = Watch(pool)
    try:
        found = Ceilings(**pool.ask(worker, messages.MeasureCeilings(dtypes), _CEILINGS_SECONDS))
    except Failed as failure:
        journal.log(f"The limits of {backend}", failure)
        journal.folder.append(NoCeilings(backend=backend, reason=failure.reason))
        return
    best = limits.best_of(found, earlier) if earlier else found
    seen = watch.conditions(0)
    is_busy = seen.other_cpu_seconds > BUSY_CORES * seen.seconds or seen.other_gpu_processes or seen.throttled_by
    if is_cached and not is_busy:
        cache.put(best.model_dump(), *key)
    journal.folder.append(best)


def _measure_limits(pool: Pool, journal: Journal, backends: list[Backend]) -> None:
    for worker in [pool.usual_worker(name) for name in backends]:
        worker.facts()
    journal.report("running", "Measuring the limits of each device")
    journal.let_the_page_draw(pool)
    for name in backends:
        _add_ceilings(pool, journal, name)
    result = Result(journal.folder.read())
    for name, ceilings in result.ceilings.items():
        if roofline.beaten_limits(result, name):
            _add_ceilings(pool, journal, name, ceilings)


def _profile(crew: Crew, entry: Entry) -> Profile:
    line = entry.line
    with crew.attempt(entry):
        if entry.point.own_worker and not crew.setup(line).only_for:  # Its first call finds again what it needs.
            crew.first_call(entry)
            crew.place_afresh(line)
        crew.build(entry, rehearsed=True)
        return Profile(**crew.ask(line, messages.Profile(line.variant)))
    return Profile(failure=entry.failure and entry.failure.reason)


def _profile_points(scheduler: Scheduler, journal: Journal, result: Result) -> None:
    places = sorted({point.case for point in result.timed})
    for position, place in enumerate(places):
        journal.progress = position / len(places) if journal.task == "explain" else 1
        journal.report("running", f"Profiling {journal.name(result.cases[place])}")
        due = [point.measured for point in result.at(place) if point.latency and not point.profile]
        if scheduler.subject.search:  # Its entrants would all have to be set up again.
            due = [point for point in due if point.line == result.reference]
        number = result.at(place)[0].measured.case
        case = Case(result.request, number, result.cases[place], [point.line for point in due], earlier=due)
        with scheduler.crew.at(case):
            profiles = {line: _profile(scheduler.crew, entry) for line, entry in case.entries.items()}
        journal.log_failures(case)
        journal.folder.append(*(Explained(line=line, case=number, profile=each) for line, each in profiles.items()))


def explain(scheduler: Scheduler, journal: Journal) -> None:
    """It comes after every point, so that it delays none."""
    result = Result(journal.folder.read())
    _measure_limits(scheduler.pool, journal, list(dict.fromkeys(point.line.backend for point in result.timed)))
    try:
        _profile_points(scheduler, journal, result)
    finally:  # A GPU's profiler stays attached, and would slow the launches of later runs.
        scheduler.pool.dismiss(*(setup for setup in scheduler.pool.workers if setup.device in ("cuda", "xpu")))

"""The untimed pass: each point's profile, and the limits of each device."""

from ..analysis import before_after, limits, roofline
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


def _examples(result: Result, number: int) -> tuple[int, ...]:
    """All of a model's where their shapes differ, since the times are then those of all."""
    items = result.examples[number].items if number in result.examples else []
    return tuple(each.number for each in items) if len({each.shapes for each in items}) > 1 else (0,)


def _profile_case(scheduler: Scheduler, journal: Journal, result: Result, place: int) -> None:
    crew, due = scheduler.crew, before_after.due_for_a_profile(result, place)
    if not due:
        return
    number, points = due[0].measured.case, [point.measured for point in due]
    # A model's variants follow the model's choice of tokens, so it runs first even if it has its profile.
    leading = [point.measured for point in result.at(place) if result.request.model and point.line == result.reference]
    lines = dict.fromkeys(each.line for each in [*leading, *points])
    entrants = [point.entrant for point in due if point.entrant]
    case = Case(result.request, number, result.cases[place], lines, earlier=[*leading, *points], entrants=entrants)
    case.is_profiled = True
    with crew.at(case):
        if leading and scheduler.survey(case, result.backends):
            case.examples = _examples(result, number)
            with crew.attempt(case.entries[leading[0].line]):
                crew.build(case.entries[leading[0].line], rehearsed=True)
        for point in due:
            journal.report("running", f"Profiling {point.line.variant}{journal.at(case.params)}")
            profile = _profile(crew, case.entries[point.line])
            journal.folder.append(Explained(line=point.line, case=number, profile=profile))
            if point.entrant:  # So that memory holds one at a time.
                crew.discard(point.line)
    journal.log_failures(case)


def _profile_points(scheduler: Scheduler, journal: Journal, result: Result) -> None:
    places = sorted({point.case for point in result.timed})
    for position, place in enumerate(places):
        journal.progress = position / len(places) if journal.task == "explain" else 1
        _profile_case(scheduler, journal, result, place)


def explain(scheduler: Scheduler, journal: Journal) -> None:
    """It comes after every point, so that it delays none."""
    result = Result(journal.folder.read())
    _measure_limits(scheduler.pool, journal, list(dict.fromkeys(point.line.backend for point in result.timed)))
    try:
        _profile_points(scheduler, journal, result)
    finally:  # A GPU's profiler stays attached, and would slow the launches of later runs.
        scheduler.pool.dismiss(*(setup for setup in scheduler.pool.workers if setup.device in ("cuda", "xpu")))

"""The untimed pass: each point's profile, and the limits of each device."""

from ..analysis import roofline
from ..analysis.cautions import BUSY_CORES
from ..analysis.result import Result
from ..backend import Backend
from ..records import Ceilings, Explained, NoCeilings
from ..storage.cache import MachineCache
from .context import Context
from .processes.conditions import Watch
from .processes.remote import Failed

_CEILINGS_SECONDS = 300


def _add_ceilings(context: Context, backend: Backend, earlier: Ceilings | None = None) -> None:
    """With `earlier`, they are measured whatever the cache holds, and the better of each figure stands."""
    request, cache, pool = context.request, MachineCache(), context.pool
    dtypes = sorted(request.dtypes())
    key = "ceilings", backend, dtypes, request.threads, request.tf32
    is_cached = not backend.python  # Nothing tells when another environment changes.
    if is_cached and not earlier and (cached := cache.get(*key)):
        context.folder.append(Ceilings.model_validate(cached))
        return
    worker = pool.usual_worker(backend)
    watch = Watch(pool)
    try:
        found = Ceilings(**pool.ask(worker, "ceilings", _CEILINGS_SECONDS, dtypes=dtypes))
    except Failed as failure:
        context.log(f"The limits of {backend}", failure)
        context.folder.append(NoCeilings(backend=backend, reason=failure.reason))
        return
    best = roofline.best_of(found, earlier) if earlier else found
    seen = watch.conditions(0)
    is_busy = seen.other_cpu_seconds > BUSY_CORES * seen.seconds or seen.other_gpu_processes or seen.throttled_by
    if is_cached and not is_busy:
        cache.put(best.model_dump(), *key)
    context.folder.append(best)


def _measure_limits(context: Context, backends: list[Backend]) -> None:
    for worker in [context.pool.usual_worker(name) for name in backends]:
        worker.facts()
    context.report("running", "Measuring the limits of each device")
    context.let_the_page_draw()
    for name in backends:
        _add_ceilings(context, name)
    result = Result(context.folder.read())
    for name, ceilings in result.ceilings.items():
        if roofline.beaten_limits(result, name):
            _add_ceilings(context, name, ceilings)


def _profile_points(context: Context, result: Result) -> None:
    cases = sorted({point.case for point in result.timed})
    for position, case in enumerate(cases):
        context.progress = position / len(cases) if context.task == "explain" else 1
        context.report("running", f"Profiling {context.name(result.cases[case])}")
        due = [point.measured for point in result.at(case) if point.latency and not point.profile]
        with context.case_run(result.cases[case], [point.line for point in due]) as case_run:
            found = [Explained(line=point.line, case=point.case, profile=case_run.profile(point)) for point in due]
        context.folder.append(*found)


def explain(context: Context) -> None:
    """It comes after every point, so that it delays none."""
    result = Result(context.folder.read())
    _measure_limits(context, list(dict.fromkeys(point.line.backend for point in result.timed)))
    try:
        _profile_points(context, result)
    finally:  # A GPU's profiler stays attached, and would slow the launches of later runs.
        context.pool.dismiss(*(setup for setup in context.pool.workers if setup.device in ("cuda", "xpu")))

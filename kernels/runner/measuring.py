"""A run's points: every line at every case."""

import contextlib

from ..backend import Backend, pick_line
from ..model.messages import runs_backward
from ..model.records import BackendFacts, Lineup, Measured, Modules, Record
from ..model.request import Line
from . import plan, probes
from .conditions import Watch
from .context import Context
from .dropping import Dropouts
from .remote import Failed
from .visits import HURRIED_BUDGET, Visits


def _start_backends(context: Context) -> dict[str, BackendFacts]:
    request, pool = context.request, context.pool
    wanted = {line.backend for line in plan.lineup(request, request.backends)}
    found = probes.resolve(pool, [name for name in request.backends if name in wanted], request.card)
    for facts in found:
        if worker := pool.workers.get(pool.usual(facts.name)):
            context.log(f"{facts.name} did not start", worker.start_failure)
        if facts.available:
            with contextlib.suppress(Failed):
                seconds = pool.ask(pool.usual_worker(facts.name), "empty_call", 60, clock=request.clock)
                facts.empty_call_s = max(seconds, 1e-12)
    return {facts.name: facts for facts in found}


def _reference(context: Context, backends: dict[str, BackendFacts], backward: bool) -> Line | None:
    """The subject's own choice, whichever variants and backends race."""
    if not (written := context.subject.reference(backward)):
        return None
    variant, framework = written
    able = [
        facts for facts in backends.values() if facts.available and Backend.parse(facts.name).framework == framework
    ]
    able.sort(key=lambda facts: Backend.parse(facts.name).traits.compiles_calls)
    return Line(variant, (able or probes.resolve(context.pool, [framework], context.request.card))[0].name)


def measure(context: Context) -> None:
    request, grid = context.request, context.grid
    backends = _start_backends(context)
    lines = plan.lineup(request, list(backends))
    passes = {False, *map(runs_backward, grid.cases)}
    references = {backward: _reference(context, backends, backward) for backward in passes}
    for line in lines:  # Those that have workers of their own start side by side.
        if backends[line.backend].available:
            context.pool.worker(context.isolation.setup(line))
    # Stored with the first points, so that no page is redrawn while those are timed.
    opening: list[Record] = [
        *backends.values(),
        Lineup(lines=lines, reference=references[False], backward_reference=references.get(True)),
    ]
    baseline = pick_line(lines, request.baseline) if request.baseline else None
    modules: dict[str, str] = {}
    dropouts, visits = Dropouts(context.header), Visits(context, grid.count)
    for case, params in enumerate(grid.cases):
        if case:
            context.report("running", f"Measuring {context.name(params)}")
        points, reference = {}, references[runs_backward(params)]
        for line in lines:
            if reason := plan.why_not(request, line, params) or backends[line.backend].reason:
                points[line] = Measured(line=line, case=case, outcome="unsupported", reason=reason)
            elif reason := dropouts.reason(line, case):
                points[line] = Measured(line=line, case=case, outcome="skipped", reason=reason)
        with context.case_run(params, [line for line in lines if line not in points]) as case_run:
            case_run.check(reference)
            if case or request.budget > HURRIED_BUDGET:
                context.let_the_page_draw()
            watch = Watch(context.pool)
            case_run.warm_up()
            measured = visits.begin(case_run, case, params, reference, case_run.sampler(baseline))
        points |= {point.line: point for point in measured}
        if not case_run.modules.items() <= modules.items():
            modules |= case_run.modules
            opening.append(Modules(hashes=modules))
        context.folder.append(*opening, watch.conditions(case), *(points[line] for line in lines))
        opening = []
        baseline = baseline or next((line for line in lines if points[line].outcome == "ok"), None)
        dropouts.judge(case, list(points.values()), needed=[baseline, *references.values()])
    visits.finish()

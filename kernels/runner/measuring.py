"""A run's points: every line at every case."""

import contextlib

from ..backend import Backend
from ..model.messages import Outcome, runs_backward
from ..records import BackendFacts, Lineup, Measured, Modules, Record
from ..request import Line, pick_line
from .context import Context
from .dropping import Dropouts
from .planning import environments, plan
from .processes import probes
from .processes.remote import Failed
from .visits import HURRIED_BUDGET, Visits


def _resolve(context: Context, names: list[Backend]) -> list[BackendFacts]:
    """In their order. One that its environment cannot run is not started."""
    known = [environments.inspect(python) for python in environments.pythons(context.request)]
    homes = {name: known[number - 1] for name in names if (number := name.python)}
    blocked = {name: reason for name, home in homes.items() if (reason := home.obstacle(name))}
    started = probes.resolve(context.pool, [name for name in names if name not in blocked], context.request.card)
    found = {}
    for name in names:
        if name in blocked:
            facts = BackendFacts(name=name.candidates()[-1], available=False, reason=blocked[name])
        else:
            facts = started[name]
        if name in homes:
            facts.python, facts.versions = homes[name].python.given, environments.telling_versions(homes[name], known)
        found[facts.name] = facts
    return list(found.values())


def _start_backends(context: Context) -> dict[Backend, BackendFacts]:
    request, pool = context.request, context.pool
    wanted = {line.backend for line in plan.lineup(request)}
    found = _resolve(context, [name for name in plan.asked_backends(request) if name in wanted])
    for facts in found:
        if worker := pool.workers.get(pool.usual(facts.name)):
            context.log(f"{facts.name} did not start", worker.start_failure)
        if facts.available:
            with contextlib.suppress(Failed):
                seconds = pool.ask(pool.usual_worker(facts.name), "empty_call", 60, clock=request.clock)
                facts.empty_call_s = max(seconds, 1e-12)
    return {facts.name: facts for facts in found}


def _reference(context: Context, backends: dict[Backend, BackendFacts], backward: bool) -> Line | None:
    """The subject's own choice, whichever variants and backends race."""
    if not (written := context.subject.reference(backward)):
        return None
    variant, framework = written
    numbers = environments.numbers_for(context.request, written)
    started = [facts.name for facts in backends.values() if facts.available]
    able = [backend for backend in started if backend.framework == framework and backend.python in numbers]
    able.sort(key=lambda backend: backend.traits.compiles_calls)
    return Line(variant, able[0] if able else _resolve(context, [Backend.of(framework, python=numbers[0])])[0].name)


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
            if reason := plan.why_not(request, line, params):
                points[line] = Measured(line=line, case=case, outcome="unsupported", reason=reason)
            elif reason := backends[line.backend].reason:
                outcome: Outcome = "error" if line.backend.python else "unsupported"
                points[line] = Measured(line=line, case=case, outcome=outcome, reason=reason)
            elif reason := dropouts.reason(line, case):
                points[line] = Measured(line=line, case=case, outcome="skipped", reason=reason)
        with context.case_run(params, [line for line in lines if line not in points]) as case_run:
            case_run.check(reference, context.probed)
            watch = context.warm_up(case_run, after_drawing=case > 0 or request.budget > HURRIED_BUDGET)
            measured = visits.begin(case_run, case, params, reference, case_run.sampler(baseline))
        points |= {point.line: point for point in measured}
        if not case_run.modules.items() <= modules.items():
            modules |= case_run.modules
            opening.append(Modules(hashes=modules))
        context.folder.append(*opening, watch.conditions(case), *(points[line] for line in lines))
        opening = []
        baseline = baseline or next((line for line in lines if points[line].outcome == "ok"), None)
        # A slow line is the very answer where versions are raced, or a gate is to judge it.
        kept = lines if request.fail_if or len(request.pythons) > 1 else []
        dropouts.judge(case, list(points.values()), needed=[baseline, *references.values(), *kept])
    visits.finish()

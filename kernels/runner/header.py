"""Opens a run: everything that is known before the first kernel starts."""

import os
from datetime import UTC, datetime

from .. import experiments
from ..backend import Backend
from ..machine import describe_machine
from ..model.records import Header, Notes, Run, Source, State
from ..model.request import Request
from ..storage import store
from ..subjects.sources import source_of
from . import cost, plan


def sources(request: Request) -> list[Source]:
    frameworks = {Backend.parse(name).framework for name in request.backends}
    found = []
    if request.comparison:
        for snippet in request.comparison.variants:
            setup = [snippet.setup] if snippet.setup else []
            found.append(Source(variant=snippet.name, framework=snippet.framework, code=snippet.code, support=setup))
    else:
        frameworks |= {Backend.parse(name).traits.ported_from for name in request.backends}
        for variant in experiments.lookup(request.experiment).variants:
            code, support = source_of(variant.build.__module__, variant.build.__name__)
            found.append(Source(variant=variant.name, framework=variant.framework, code=code, support=support))
    return [source for source in found if source.variant in request.variants and source.framework in frameworks]


def describe(request: Request) -> Header:
    """Raises Refused for a request that cannot run."""
    request = plan.complete(request)
    now = datetime.now(UTC)
    header = Header(
        run=store.new_id(now),
        created=now,
        title=request.comparison.title if request.comparison else request.experiment,
        request=request,
        machine=describe_machine(),
        palette=list(dict.fromkeys(name for name, _ in plan.offered(request))),
        sources=sources(request),
    )
    if not request.comparison:
        cost.require_room(request)
        experiment = experiments.lookup(request.experiment)
        inputs, support = source_of(experiment.inputs.__module__, experiment.inputs.__name__)
        header.inputs_source = [*support, inputs]
        if experiment.readout:
            readout, support = source_of(experiment.readout.__module__, experiment.readout.__name__)
            header.inputs_source += [*support, readout]
        header.palette = list(dict.fromkeys([*experiment.opens_with, *header.palette]))
        header.on_host = list(experiment.on_host)
        header.sizes = [cost.size_facts(request, params) for params in request.sizes()]
    return header


def open_run(header: Header, runner_pid: int | None = None, label: str = "") -> store.RunFolder:
    state = State(status="waiting", message="Waiting for its turn", owner=store.identity(runner_pid or os.getpid()))
    return store.create(Run(header=header, state=state, notes=Notes(label=label), records=[]))

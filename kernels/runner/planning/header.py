"""Opens a run: everything that is known before the first kernel starts."""

import os
from datetime import UTC, datetime

from ...schema.records import Header, Notes, Run, Source, State
from ...schema.request import Request
from ...storage import store
from ...storage.machine import describe_machine
from ...subjects import subject_of
from . import cost, plan


def sources(request: Request) -> list[Source]:
    frameworks = {name for backend in request.backends for name in (backend.framework, backend.traits.ported_from)}
    found = subject_of(request).sources()
    return [source for source in found if source.variant in request.variants and source.framework in frameworks]


def describe(request: Request) -> Header:
    """Raises Refused for a request that cannot run."""
    request = plan.complete(request)
    cost.require_room(request)
    subject, now = subject_of(request), datetime.now(UTC)
    return Header(
        run=store.new_id(now),
        created=now,
        title=subject.title,
        request=request,
        machine=describe_machine(),
        sources=sources(request),
        work=cost.work_of_cases(request),
        **subject.header_fields(request),
    )


def open_run(
    header: Header, runner_pid: int | None = None, label: str = "", message: str = "Waiting to start"
) -> store.RunFolder:
    state = State(status="waiting", message=message, owner=store.identity(runner_pid or os.getpid()))
    return store.create(Run(header=header, state=state, notes=Notes(label=label), records=[]))

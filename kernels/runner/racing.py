"""Carries out a request in this process. The command line, Python callers and the benchmarks all start here."""

import contextlib
from collections.abc import Callable

from ..analysis.result import Result
from ..schema.records import State
from ..schema.request import Request
from .planning import header
from .processes.pool import Pool
from .runner import carry_out


def race(
    request: Request, pool: Pool | None = None, on_progress: Callable[[State], object] = lambda _: None, label: str = ""
) -> Result:
    """Raises Refused for a request that cannot start. Any other ending is in the run's status."""
    folder = header.open_run(header.describe(request), label=label)
    with contextlib.nullcontext(pool) if pool else Pool() as workers:
        carry_out(workers, folder, on_progress=on_progress)
    return Result(folder.read())

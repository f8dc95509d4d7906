"""Workers that import their framework while the user is still looking at the page."""

import contextlib
from collections.abc import Callable

from pydantic import BaseModel

from ...common.messages import Clock, WorkerSetup
from ...hardware import resources
from ...schema.backend import Backend
from ...schema.request import Request
from ...storage.cache import MachineCache
from ...subjects import subject_of
from ..processes import probes
from ..processes.handle import Failed, Stopped
from ..processes.pool import Pool
from ..processes.turns import measuring_turn

_MOST_SPARES = 8
_LEAST_FREE_BYTES = 2**31


class Expected(BaseModel):
    """As much of a request as decides its workers. It holds no code."""

    backends: list[Backend]
    card: int
    threads: int
    tf32: bool
    device_clock: bool
    own_code: bool
    own_defaults: bool

    @classmethod
    def of(cls, request: Request) -> "Expected":
        return cls(
            backends=[] if request.pythons else request.backends,
            card=request.card,
            threads=request.threads or resources.usable_cores(),
            tf32=request.tf32,
            device_clock=request.clock is Clock.DEVICE,
            own_code=subject_of(request).own_code,
            own_defaults=subject_of(request).own_defaults,
        )

    def setups(self) -> list[WorkerSetup]:
        cache, names = MachineCache(), []
        for name in self.backends:
            for backend in probes.worth_starting(name, self.card, cache):
                names += [] if backend.obstacle() else [backend]
                if (facts := probes.known(backend, cache)) and facts.available:
                    break
        settings = self.threads, self.tf32, self.device_clock, self.own_defaults
        return [each.worker_setup(*settings) for each in dict.fromkeys(names)]


def _top_up(pool: Pool, setups: list[WorkerSetup], count: int) -> None:
    for setup in setups:
        has_too_few = sum(spare.setup == setup for spare in pool.spares) < count
        if has_too_few and resources.free_memory() > _LEAST_FREE_BYTES:
            pool.spares.append(pool.start(setup))
    for spare in sorted(pool.spares, key=lambda each: each.setup in setups)[:-_MOST_SPARES]:
        pool.end(spare)
    for spare in pool.spares:
        try:
            spare.wait_for_import()
        except Failed:
            pool.end(spare)  # The run will start another, and report why that fails.


def stand_by(pool: Pool, expected: Expected, interrupted: Callable[[], bool]) -> None:
    """Importing would disturb a run, so it waits for its turn like one."""
    pool.should_stop = interrupted
    with contextlib.suppress(Stopped, OSError), measuring_turn("a dashboard's workers to start", interrupted):
        for spare in [each for each in pool.spares if not each.alive]:
            pool.end(spare)
        setups = expected.setups()
        if expected.own_code:  # Each such run uses its workers up, and the next may follow at once.
            _top_up(pool, setups, 1)
            _top_up(pool, setups, 2)
        else:
            _top_up(pool, [setup for setup in setups if setup not in pool.workers], 1)

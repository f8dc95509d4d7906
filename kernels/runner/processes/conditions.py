"""What else the machine is doing while a case is sampled."""

import time

import psutil

from ...hardware import nvidia
from ...schema.records import Conditions
from .pool import Pool

# A page has noticed new points within this time.
_NOTICE_SECONDS = 0.3
_LONGEST_DRAW_SECONDS = 2.0
_WINDOW_SECONDS = 0.1
_CALM_CORES = 0.45


def _others_cpu_seconds(pool: Pool) -> float:
    times = psutil.cpu_times()._asdict()
    # Guest time is already part of user time. Stolen time is a neighbour on the same host.
    busy = sum(seconds for kind, seconds in times.items() if kind not in ("idle", "iowait", "guest", "guest_nice"))
    return float(busy - time.process_time() - sum(worker.cpu_seconds() for worker in pool.workers.values()))


def wait_for_calm(pool: Pool, since: float) -> bool:
    """Let a dashboard finish drawing what was stored at `since`. False if the machine stayed busy."""
    time.sleep(max(0, since + _NOTICE_SECONDS - time.perf_counter()))
    deadline = time.perf_counter() + _LONGEST_DRAW_SECONDS
    while not pool.should_stop() and time.perf_counter() < deadline:
        before = _others_cpu_seconds(pool)
        time.sleep(_WINDOW_SECONDS)
        if _others_cpu_seconds(pool) - before < _CALM_CORES * _WINDOW_SECONDS:
            return True
    return False


class Watch:
    def __init__(self, pool: Pool) -> None:
        self._pool, self._workers = pool, list(pool.workers.values())
        self._start, self._others = time.perf_counter(), _others_cpu_seconds(pool)

    def conditions(self, case: int) -> Conditions:
        workers = list(self._pool.workers.values())
        # A worker that has died took its count of CPU time with it.
        comparable = workers == self._workers and all(worker.alive for worker in workers)
        seen = Conditions(
            case=case,
            seconds=time.perf_counter() - self._start if comparable else 0,
            other_cpu_seconds=max(0, _others_cpu_seconds(self._pool) - self._others) if comparable else 0,
        )
        on_cards = [worker.facts().gpu_uuid for worker in workers if worker.opened and worker.alive]
        for card in nvidia.cards() if any(on_cards) else ():
            if card.uuid and card.uuid in on_cards:
                # Counted rather than matched, because in a container NVML gives the host's process numbers.
                # Windows lists every desktop program, each without a figure for its memory.
                computing = sum(process.memory_bytes is not None for process in card.processes or [])
                seen.other_gpu_processes += max(0, computing - on_cards.count(card.uuid))
                seen.throttled_by += card.throttled_by
        return seen

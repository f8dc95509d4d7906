"""Workers that start before Run."""

import threading

import psutil

from benchmarks.common import family
from kernels.runner.dashboard.launcher import Launcher
from kernels.runner.dashboard.standby import Expected, stand_by
from kernels.runner.planning import plan
from kernels.runner.processes.pool import Pool
from kernels.runner.processes.turns import measuring_turn
from kernels.schema.request import Request
from kernels.storage import store
from tests.support import comparison, outcomes, race, wait_for

SMALL = Request(experiment="add", backends=["numpy"], fixed={"n": 8}, budget=0.01)


def expected(request):
    return Expected.of(plan.complete(request))


def test_a_run_takes_the_worker_that_waited_and_no_second_one_is_kept():
    with Pool() as pool:
        stand_by(pool, expected(SMALL), lambda: False)
        (spare,) = pool.spares
        assert not spare.opened
        assert set(outcomes(race(pool, **SMALL.model_dump()))) == {"ok"}
        stand_by(pool, expected(SMALL), lambda: False)
        assert (list(pool.workers.values()), pool.spares) == ([spare], [])


def test_own_code_runs_only_at_run_and_each_run_gets_an_unused_worker(tmp_path):
    log = tmp_path / "pids"
    asked = comparison("a", inputs=f"import os\nprint(os.getpid(), file=open({str(log)!r}, 'a'))\na = rng.random(n)")
    with Pool() as pool:
        stand_by(pool, expected(Request(comparison=asked)), lambda: False)
        waiting = [str(spare.process.pid) for spare in pool.spares]
        assert not log.exists()
        for _ in range(2):
            race(pool, comparison=asked)
    assert list(dict.fromkeys(log.read_text().split())) == waiting


def test_a_waiting_worker_that_was_killed_costs_the_run_nothing():
    with Pool() as pool:
        stand_by(pool, expected(SMALL), lambda: False)
        pool.spares[0].process.kill()
        pool.spares[0].process.wait()
        assert set(outcomes(race(pool, **SMALL.model_dump()))) == {"ok"}


def test_no_worker_starts_while_another_run_measures():
    is_late = threading.Event()
    with Pool() as pool, measuring_turn("a test to end"):
        threading.Timer(0.5, is_late.set).start()
        stand_by(pool, expected(SMALL), is_late.is_set)
        assert pool.spares == []


def test_waiting_workers_store_nothing_and_leave_when_idle():
    def started():
        return set(family(psutil.Process().pid)) - before

    before = set(family(psutil.Process().pid))
    Launcher(idle_seconds=3).expect(plan.complete(SMALL))
    processes = wait_for(lambda: len(started()) >= 3 and started())  # The runner, its reaper and a worker.
    assert psutil.wait_procs(processes, timeout=60)[1] == []
    assert store.run_ids() == []

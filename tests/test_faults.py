"""A bad day, with real processes. Finished points stay readable, the status is true, nothing is left behind."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import psutil
import pytest

from benchmarks.common import family
from kernels.analysis.cautions import cautions
from kernels.analysis.result import Result
from kernels.runner.dashboard.launcher import Launcher
from kernels.runner.processes import handle
from kernels.runner.processes.turns import measuring_turn
from kernels.schema.request import Request
from kernels.storage import history, store
from tests.support import (
    KERNELS,
    ROOT,
    cli,
    cli_json,
    comparison,
    comparison_file,
    outcomes,
    race,
    restore_ctrl_c,
    wait_for,
)

pytestmark = pytest.mark.usefixtures("cold")

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
QUICK = ("run", "add", "--backend=numpy", "--variant=operator", "--set=n=8", "--budget=0.01")
SMALL = Request(experiment="add", backends=["numpy"], variants=["operator"], fixed={"n": 8}, budget=0.01)


def hanging_at_the_second_size(marker, where="code"):
    """Two workers, so that one is suspended while the other hangs."""
    hang = f"if n == 2:\n    open({str(marker)!r}, 'w').close()\n    while True: pass\n"
    return [{"framework": "torch", "code": "a"}, {"code": "a"} | {where: hang + "a"}], {"axes": {"n": [1, 2]}}


def all_gone(processes):
    def running(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return wait_for(lambda: not any(map(running, processes)), 10)


def assert_survived(status):
    result = Result(store.folder(store.run_ids()[0]).read())
    assert (result.run.state.status, outcomes(result)) == (status, ["ok", "ok"])
    assert cli_json(*QUICK)["status"] == "done"


@posix_only
@pytest.mark.parametrize(
    ("name", "status"), [("SIGKILL", "interrupted"), ("SIGINT", "stopped"), ("SIGTERM", "stopped")]
)
def test_the_runner_is_ended_while_one_worker_hangs_and_another_is_suspended(tmp_path, name, status):
    variants, fields = hanging_at_the_second_size(tmp_path / "hung")
    command = [*KERNELS, "run", comparison_file(tmp_path, *variants, **fields), "--budget=0.01", "--json"]
    with subprocess.Popen(
        command,
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=restore_ctrl_c,
    ) as runner:
        wait_for((tmp_path / "hung").exists)
        processes = family(runner.pid)
        assert psutil.STATUS_STOPPED in [process.status() for process in processes]
        os.killpg(runner.pid, getattr(signal, name))
        printed, errors = runner.communicate(timeout=20)
    assert b"Traceback" not in errors
    assert name == "SIGKILL" or json.loads(printed)["status"] == status
    assert all_gone(processes)
    assert_survived(status)


@pytest.mark.parametrize("where", ["code", "setup"], ids=["call", "compile"])
def test_stop_ends_a_long_call_and_leaves_no_worker(tmp_path, where):
    variants, fields = hanging_at_the_second_size(tmp_path / "hung", where)
    folder = Launcher(idle_seconds=0.5).start(
        Request(comparison=comparison(*variants, **fields), budget=0.01, timeout=600), "127.0.0.1"
    )
    wait_for((tmp_path / "hung").exists)
    processes = family(folder.state().owner[0])
    folder.ask_to_stop()
    wait_for(lambda: not folder.state().active, 5)
    assert all_gone(processes)
    assert_survived("stopped")


def test_the_server_is_killed_mid_run(tmp_path):
    variants, fields = hanging_at_the_second_size(tmp_path / "hung")
    request = Request(comparison=comparison(*variants, **fields), budget=0.01)
    script = (
        "import sys, time\nfrom kernels.runner.dashboard.launcher import Launcher, Request\n"
        "Launcher().start(Request.model_validate_json(sys.argv[1]), '127.0.0.1')\ntime.sleep(100)"
    )
    with subprocess.Popen([sys.executable, "-c", script, request.model_dump_json()], cwd=ROOT) as server:
        wait_for((tmp_path / "hung").exists)
        processes = family(server.pid)
        server.kill()
    assert all_gone(processes)
    assert_survived("interrupted")


def test_a_worker_killed_in_the_middle_of_sampling_costs_one_point(pool, tmp_path):
    killer = {
        "setup": "import os, psutil\nbuilds = globals().get('builds', 0) + 1",
        "code": "if n == 2 and builds > 3: psutil.Process().kill()\na",
    }
    assert (
        outcomes(race(pool, comparison=comparison("a", killer, axes={"n": [1, 2, 3]})))
        == ["ok"] * 3 + ["crashed"] + ["ok"] * 2
    )


def test_a_worker_that_eats_the_memory_is_ended_before_the_machine_suffers(pool, monkeypatch):
    floor = psutil.virtual_memory().available - 2**30
    monkeypatch.setattr(handle.resources, "free_memory", lambda: max(psutil.virtual_memory().available - floor, 2**27))
    monkeypatch.setattr(handle, "_LOW_MEMORY_BYTES", 2**28)
    greedy = "import time\nheld = [(np.ones(2**23), time.sleep(0.03)) for _ in range(48)]\na"
    assert outcomes(race(pool, comparison=comparison("a", greedy, "a + 0"))) == ["ok", "out_of_memory", "ok"]


def test_after_a_cuda_error_the_worker_is_replaced(pool):
    spoils = "np.spoilt = True\nraise RuntimeError('CUDA error: an illegal memory access was encountered')"
    result = race(pool, comparison=comparison("a", spoils, "assert not hasattr(np, 'spoilt')\na"))
    assert outcomes(result) == ["ok", "error", "ok"]


@posix_only
def test_a_disk_that_fills_mid_run_fails_the_run_and_keeps_its_points():
    import resource

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))

    done = cli(
        *QUICK[:4], f"--sweep=n={','.join(map(str, range(1, 40)))}", "--budget=0.01", "--json", preexec_fn=small_disk
    )
    run = json.loads(done.stdout)
    assert (done.returncode, run["status"]) == (1, "failed")
    assert "KERNELRACE_HOME" in run["message"]
    assert 0 < len(cli_json("show", run["run"])["points"]) < 39
    assert cli_json(*QUICK)["status"] == "done"


def test_a_store_that_cannot_be_written_is_refused_with_a_remedy(home):
    home.write_text("A file is in the way, which stops even an administrator.")
    done = cli(*QUICK)
    assert done.returncode == 2
    assert "KERNELRACE_HOME" in done.stderr


def test_a_cut_last_line_loses_only_its_point_and_says_so(pool):
    folder = store.folder(
        race(pool, experiment="add", backends=["numpy"], variants=["operator"], sweep={"n": [1, 2]}).header.run
    )
    path = folder.path / "samples.jsonl"
    path.write_bytes(path.read_bytes()[:-30])
    result = Result(folder.read())
    assert outcomes(result) == ["ok"]
    assert "damaged" in [caution.kind for caution in cautions(result)]


@pytest.mark.parametrize("content", ["", "[]", '{"format": 1}', '{"format": 99}'])
def test_a_damaged_run_does_not_hide_the_good_ones(pool, home, content):
    good = race(pool, **dict(SMALL)).header.run
    (home / "runs" / "0-damaged").mkdir()
    (home / "runs" / "0-damaged" / "run.json").write_text(content)
    assert [(entry.run, entry.status) for entry in map(history.entry, store.run_ids())] == [
        (good, "done"),
        ("0-damaged", "failed"),
    ]
    assert cli("show", "0-damaged").returncode == 2


def test_a_dashboards_runner_stays_warm_replaces_live_runs_and_leaves_when_idle():
    launcher = Launcher(idle_seconds=2)
    first = launcher.start(SMALL, "127.0.0.1")
    wait_for(lambda: first.state().status == "done")
    processes = family(first.state().owner[0])
    second = launcher.start(SMALL, "127.0.0.1", replaces=first.id)
    wait_for(lambda: second.state().status == "done")
    assert family(second.state().owner[0]) == processes
    assert store.run_ids() == [second.id]
    assert all_gone(processes)
    third = launcher.start(SMALL, "127.0.0.1")
    assert wait_for(lambda: third.state().status == "done")


def test_a_runners_idle_time_counts_from_the_end_of_its_last_run(monkeypatch):
    now, sleeps, ticks = [0], [], threading.Semaphore(0)
    of_other_launchers = threading.enumerate()

    def sleep(seconds):
        if threading.current_thread() in of_other_launchers:
            time.sleep(seconds)
        else:
            sleeps.append(seconds)
            ticks.acquire()

    monkeypatch.setattr(
        "kernels.runner.dashboard.launcher.time", SimpleNamespace(monotonic=lambda: now[0], sleep=sleep)
    )
    run = Launcher(idle_seconds=300).start(SMALL, "127.0.0.1")
    wait_for(lambda: run.state().status == "done")
    processes = family(run.state().owner[0])
    now[0] += 301
    ticks.release()
    wait_for(lambda: len(sleeps) == 2, 10)
    assert all(process.is_running() for process in processes)
    now[0] += 301
    ticks.release()
    assert all_gone(processes)


def test_stop_takes_effect_at_once_on_a_run_that_is_queued_behind_another():
    launcher = Launcher(idle_seconds=0.5)
    with measuring_turn("a test to end"):
        first, second = (launcher.start(SMALL, "127.0.0.1") for _ in range(2))
        second.ask_to_stop()
        assert (first.state().status, second.state().status) == ("waiting", "stopped")
    wait_for(lambda: first.state().status == "done")
    assert Result(second.read()).points == []

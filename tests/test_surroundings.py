"""The machine misbehaves around a run: its folders, its lock, its terminal. The message names the real cause."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time

import psutil
import pytest

from kernels.runner import racing
from kernels.runner.processes import turns
from kernels.runner.processes.handle import Stopped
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
    reasons,
    require,
    wait_for,
)
from tests.test_faults import QUICK, SMALL, all_gone, posix_only


def file_size_limit(size):
    import resource

    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_fields_made_in_a_setup_do_not_pile_up_until_taichi_crashes(pool):
    require(pool, "taichi:cpu")
    trees = "ti.lang.impl.get_runtime().prog.get_snode_tree_size()"
    setup = f"for _ in range(4):\n    x = ti.field(ti.f32, shape=n)\n    x.fill(1)\nassert {trees} < 20"
    result = race(pool, comparison=comparison({"framework": "taichi", "setup": setup, "code": "x"}))
    assert outcomes(result) == ["ok"], result.points[0].reason


@pytest.mark.parametrize(
    ("holder", "result"),
    [
        ("ti.field(ti.f32, shape=2)", "x"),
        ("ti.Vector.field(2, ti.f32, shape=())", "x"),
        ("ti.Vector.ndarray(2, ti.f32, shape=())", "x"),
        ("ti.Vector.field(2, ti.f32, shape=())", "ti.Vector(x.to_numpy())"),
    ],
)
def test_each_of_taichis_containers_can_be_a_result(pool, holder, result):
    require(pool, "taichi:cpu")
    variant = {"framework": "taichi", "setup": f"x = {holder}", "code": f"x.fill(1)\n{result}"}
    assert reasons(race(pool, comparison=comparison("np.ones(2, np.float32)", variant))) == [None, None]


@posix_only
def test_time_spent_suspended_is_not_held_against_a_call(tmp_path):
    started, resumed = tmp_path / "started", tmp_path / "resumed"
    code = f"open({str(started)!r}, 'w').close()\nwhile not os.path.exists({str(resumed)!r}): pass\na"
    path = comparison_file(tmp_path, {"setup": "import os", "code": code})
    command = [*KERNELS, "run", path, "--timeout=2", "--budget=0.01", "--json"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as runner:
        wait_for(started.exists)
        runner.send_signal(signal.SIGSTOP)
        time.sleep(3)
        runner.send_signal(signal.SIGCONT)
        time.sleep(0.3)
        resumed.touch()
        assert [point["outcome"] for point in json.load(runner.stdout)["points"]] == ["ok"]


@posix_only
@pytest.mark.parametrize(
    "start",
    [
        "os.system(f'sleep 600 & echo $! >> {pids}')",
        "print(subprocess.Popen(['sleep', '600'], start_new_session=True).pid, file=open(pids, 'a'))\nos._exit(1)",
        "pool = multiprocessing.Pool(1)\nprint(pool.apply(os.getpid), file=open(pids, 'a'))\nos._exit(1)",
        "subprocess.run(f'sleep 600 & echo $! >> {pids}', shell=True, env={'PATH': os.defpath})",
    ],
    ids=["shell job", "own session, then a crash", "process pool, then a crash", "own environment"],
)
def test_no_child_of_a_snippet_outlives_the_run(pool, tmp_path, start):
    setup = f"import multiprocessing, os, subprocess\npids = {str(tmp_path / 'pids')!r}\n{start}"
    race(pool, comparison=comparison({"setup": setup, "code": "a"}))
    pids = [int(pid) for pid in (tmp_path / "pids").read_text().split()]
    assert pids
    assert all_gone([process for process in psutil.process_iter() if process.pid in pids])


@posix_only
def test_an_export_that_finds_no_room_leaves_the_old_file(tmp_path):
    (report := tmp_path / "out" / "report.json").parent.mkdir()
    report.write_text("the old one")
    arguments = "export", store.example_ids()[0], "--format=json", f"--output={report}"
    done = cli(*arguments, preexec_fn=file_size_limit(1000))
    assert (done.returncode, report.read_text(), os.listdir(report.parent)) == (2, "the old one", ["report.json"])


@posix_only
def test_an_export_goes_through_a_link_and_keeps_the_files_permissions(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    arguments = "export", store.example_ids()[0], "--format=csv"
    assert cli(*arguments, f"--output={tmp_path / 'link'}").returncode == 0
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "real").read_text() == cli(*arguments, "--output=/dev/stdout").stdout


@posix_only
def test_text_that_is_not_utf8_gives_no_traceback(tmp_path):
    assert cli_json(*QUICK, os.fsdecode(b"--label=caf\xe9"))["label"] == "caf\ufffd"
    path = comparison_file(tmp_path, "a", axes={"n": [1], "kind": ["x"]})
    for flag in (b"--set=kind=caf\xe9", b"--variant=caf\xe9", b"--baseline=caf\xe9"):
        done = cli("run", path, os.fsdecode(flag))
        assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr


def test_a_run_whose_folder_is_deleted_says_so(tmp_path, home):
    setup = f"import shutil\nshutil.rmtree({str(home / 'runs')!r}, ignore_errors=True)"
    done = cli("run", comparison_file(tmp_path, {"setup": setup, "code": "a"}), "--budget=0.01")
    assert done.returncode == 2
    assert "was deleted" in done.stderr


@pytest.mark.parametrize("where", ["setup", "code"])
def test_a_temporary_folder_that_is_removed_fails_the_run_and_not_the_next(pool, where):
    remove = f"import shutil\nshutil.rmtree({str(pool.scratch)!r}, ignore_errors=True)\na + 1"
    state = racing.race(Request(comparison=comparison("a", {"code": "a + 1", where: remove})), pool).run.state
    assert state.status == "failed"
    assert "TMPDIR" in state.message
    assert outcomes(race(pool, **dict(SMALL))) == ["ok"]


@posix_only
def test_a_temporary_folder_with_no_room_for_the_reference_fails_the_run(tmp_path):
    path = comparison_file(tmp_path, "a", "a + 1", axes={"n": [2**20]})
    run = json.loads(cli("run", path, "--json", preexec_fn=file_size_limit(2**20)).stdout)
    assert (run["status"], run["points"]) == ("failed", [])
    assert "TMPDIR" in run["message"]


def test_a_lock_that_cannot_be_opened_is_named(pool, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    turns.lock_path().mkdir()
    state = racing.race(SMALL, pool).run.state
    assert state.status == "failed"
    assert f"Cannot open {turns.lock_path()}" in state.message


@posix_only
def test_a_suspended_holder_of_the_lock_is_named():
    script = (
        "import os, signal\nfrom kernels.runner.processes.turns import measuring_turn\n"
        "with measuring_turn('a test to end'): os.kill(os.getpid(), signal.SIGSTOP)"
    )
    told = []
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT) as holder:
        wait_for(lambda: psutil.Process(holder.pid).status() == psutil.STATUS_STOPPED)
        with pytest.raises(Stopped), turns.measuring_turn("", lambda: bool(told), told.append):
            pass
        holder.kill()
    assert told == [f"Waiting for a test to end. Its process, {holder.pid}, is suspended: resume it with fg, or end it"]


@pytest.mark.parametrize("created", ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59-12:00"])
def test_a_run_with_an_impossible_date_hides_no_other(pool, created):
    odd, good = (store.folder(race(pool, **dict(SMALL)).header.run) for _ in range(2))
    (odd.path / "run.json").write_text(
        json.dumps(json.loads((odd.path / "run.json").read_text()) | {"created": created})
    )
    assert [history.entry(each.id).status for each in (odd, good)] == ["failed", "done"]

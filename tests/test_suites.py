"""Whole suites: finding the files, fast_p, resuming, exports, and a real Ray cluster."""

import csv
import io
import ipaddress
import json
import os
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

from kernels.analysis import suite as analysis
from kernels.common.errors import Refused
from kernels.common.messages import JUDGE_ENDED
from kernels.report import suite_view
from kernels.schema.suite import Verdict
from kernels.storage import store, suites
from kernels.suites import cluster, finding
from kernels.suites.judging import Judging
from tests.support import FAKE_CLOCK, KERNELS, ROOT, cli, wait_for

QUICK = "--budget=0.01", "--threads=1", "--json"


def module(name, milliseconds, forward="x.relu()", top=""):
    return (
        f"""{FAKE_CLOCK}
import torch
{top}
class {name}(torch.nn.Module):
    def forward(self, x):
        return spend({milliseconds} / 1000) or {forward}
"""
        + "rows = 8\ndef get_inputs(): return [torch.randn(rows, 16)]\n" * (name == "Model")
    )


PROBLEM = module("Model", 10)


def rewrite(milliseconds=4, forward="x.relu()", top=""):
    return module("ModelNew", milliseconds, forward, top)


def written(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / "problems", "--candidates", folder / "rewrites"


def asked(folder, *sets):
    return finding.asked_for(
        str(folder / "problems"), str(folder / "rewrites"), list(sets), {"budget": 0.01, "threads": 1}
    )


def test_candidates_are_matched_by_folder_or_by_kernelbenchs_names_and_strays_are_named(tmp_path):
    problems = ["level1/1_a", "level1/10_b", "level1/2_c", "level2/1_a", "level2/_notes"]
    rewrites = ["level_1_problem_1_sample_0_kernel", "level_1_problem_10_sample_3_kernel", "2_c/x", "2_c/util"]
    rewrites += ["level_2_problem_1_sample_0_kernel", "level_3_problem_1_sample_0_kernel", "gone/y", "level2/1_a/z"]
    files = {f"problems/{name}.py": PROBLEM for name in problems} | {
        f"rewrites/{name}.py": rewrite() for name in rewrites
    }
    written(tmp_path, files | {"rewrites/2_c/util.py": "", "rewrites/2_c/x.py": rewrite(top="import util")})
    found, strays = finding.find(asked(tmp_path))
    assert [(each.name, [path.stem for path in each.candidates]) for each in found] == [
        ("level1/1_a", ["level_1_problem_1_sample_0_kernel"]),
        ("2_c", ["x"]),
        ("10_b", ["level_1_problem_10_sample_3_kernel"]),
        ("level2/1_a", ["z", "level_2_problem_1_sample_0_kernel"]),
    ]
    assert [path.name for path in found[1].helpers] == ["util.py"]
    assert strays == ["gone/y.py", "level_3_problem_1_sample_0_kernel.py"]


def test_what_cannot_start_is_refused_with_its_cause(tmp_path):
    with pytest.raises(Refused, match="There is no"):
        Judging(asked(tmp_path))
    written(tmp_path, {"problems/notes.txt": "", "rewrites/a/x.py": rewrite()})
    with pytest.raises(Refused, match="holds no problem"):
        Judging(asked(tmp_path))
    written(tmp_path, {"problems/a.py": ""})
    with pytest.raises(Refused, match=r"No problem can be read\. a\.py: .*Model"):
        Judging(asked(tmp_path, "rows=4"))
    written(tmp_path, {"problems/a.py": PROBLEM})
    with pytest.raises(Refused, match="Did you mean 'rows'"):
        Judging(asked(tmp_path, "row=4"))
    with suites.judged_alone(suites.id_of(asked(tmp_path))), pytest.raises(Refused, match="being judged already"):
        Judging(asked(tmp_path)).carry_out()


def test_a_fault_of_the_judge_fails_no_candidate_and_is_tried_again(tmp_path, monkeypatch):
    read = store.RunFolder.read

    def with_the_fault(folder):
        run = read(folder)
        for record in (each for each in run.records if each.kind == "point" and each.line.variant == "k"):
            record.outcome, record.reason, record.samples = "error", JUDGE_ENDED, []
        return run

    written(tmp_path, {"problems/a.py": PROBLEM, "rewrites/a/k.py": rewrite()})
    with monkeypatch.context() as patched:
        patched.setattr(store.RunFolder, "read", with_the_fault)
        (first,) = Judging(asked(tmp_path)).carry_out().problems
    assert (first.verdict.why_not_judged, first.verdict.rejections) == (JUDGE_ENDED, {})
    (second,) = Judging(asked(tmp_path)).carry_out().problems
    assert (second.is_judged, second.verdict.right) == (True, 1)


def test_a_suite_survives_its_candidates_counts_apart_what_it_cannot_judge_and_resumes(tmp_path):
    on_a_card = "from torch.utils.cpp_extension import load_inline\nload_inline('k', '', 'a kernel')"
    files = {f"problems/{name}.py": PROBLEM for name in ("1_quick", "2_slow", "3_broken", "4_cuda", "5_alone")}
    files |= {
        "problems/6_typo.py": "class Model(:",
        "rewrites/1_quick/good.py": rewrite().replace("\n", "\r\n").encode("utf-16"),
        "rewrites/1_quick/bad.py": rewrite(1, "x.abs()"),
        "rewrites/2_slow/=slow.py": rewrite(20),
        "rewrites/3_broken/crashes.py": rewrite(top="import ctypes; ctypes.string_at(0)"),
        "rewrites/3_broken/hangs.py": rewrite(forward="[0 for _ in iter(int, 1) if 0]"),
        "rewrites/3_broken/binary.py": b"\x80\x81\x82",
        "rewrites/4_cuda/k.py": rewrite(top=on_a_card),
        "rewrites/6_typo/k.py": rewrite(),
        "rewrites/lost/k.py": rewrite(),
    }
    command = "judge", *written(tmp_path, files), *QUICK, "--timeout=2", "--set=rows=4", "--backend=torch:cpu"
    done = cli(*command)
    told = json.loads(done.stdout)
    assert [
        (each["name"], each["judged"], each["candidates"], each["right"], each["best"]) for each in told["problems"]
    ] == [
        ("1_quick", True, 2, 1, "good"),
        ("2_slow", True, 1, 1, "=slow"),
        ("3_broken", True, 3, 0, None),
        ("4_cuda", False, 1, 0, None),
        ("5_alone", False, 0, 0, None),
        ("6_typo", False, 1, 0, None),
    ]
    assert told["fast_p"] == pytest.approx({"0": 2 / 3, "1": 1 / 3, "2": 1 / 3})
    assert told["problems"][0]["speed_up"] == pytest.approx(2.5, rel=0.02)
    assert told["rejections"] == {"wrong values": 1, "crashes": 1, "times out": 1, "cannot be read": 1}
    assert "CUDA card" in told["problems"][3]["reason"]
    assert "not valid Python" in told["problems"][5]["reason"]
    assert (told["without_a_candidate"], told["without_a_problem"]) == (["5_alone"], ["lost/k.py"])
    assert told["headline"].endswith("Not counted: 2 could not be judged and 1 has no candidate.")
    assert (done.returncode, " left" in done.stderr) == (0, True)
    runs = [each["run"] for each in told["problems"][:4]]
    assert sorted(runs) == sorted(store.run_ids())
    assert store.folder(runs[0]).header().request.fixed["rows"] == 4

    (tmp_path / "rewrites/2_slow/=slow.py").write_text(rewrite(8))
    again = json.loads(cli(*command).stdout)
    assert [each["run"] == run for each, run in zip(again["problems"], runs, strict=False)] == [True, False, True, True]
    assert again["fast_p"] == pytest.approx({"0": 2 / 3, "1": 2 / 3, "2": 1 / 3})

    table = cli("export", told["suite"], "--format=csv", "--output=-").stdout
    assert [row["best"] for row in csv.DictReader(io.StringIO(table))][:2] == ["good", "'=slow"]
    paper = cli("export", told["suite"], "--format=markdown", "--output=-").stdout
    assert "| 3 | 67% | 67% | 67% | 33% | 33% |" in paper
    assert str(tmp_path) not in table + paper


def waiting_candidate(marker):
    """Its first load says which process it is, and hangs. A later one goes on."""
    top = f"import os, pathlib, time\nmarker = pathlib.Path({str(marker)!r})\n"
    return rewrite(top=top + "if not marker.exists():\n    marker.write_text(str(os.getpid()))\n    time.sleep(600)")


def test_after_a_kill_only_the_problem_that_was_under_way_is_judged_again(tmp_path):
    files = {"problems/a.py": PROBLEM, "problems/b.py": PROBLEM, "rewrites/a/k.py": rewrite()}
    command = "judge", *written(tmp_path, files | {"rewrites/b/k.py": waiting_candidate(tmp_path / "began")}), *QUICK
    with subprocess.Popen([*KERNELS, *map(str, command)], cwd=ROOT, stderr=subprocess.DEVNULL) as first:
        wait_for((tmp_path / "began").exists)
        first.kill()
    (cut,) = suites.listed()
    assert (cut.state.status, [each.is_judged for each in cut.problems]) == ("interrupted", [True, False])
    told = json.loads(cli(*command).stdout)
    assert told["problems"][0]["run"] == cut.problems[0].run
    assert (told["fast_p"]["2"], len(store.run_ids())) == (1, 2)


@pytest.mark.parametrize(
    ("sure", "counted"), [(None, []), (0.4, [0]), (1, [0, 0.5]), (1.9, [0, 0.5, 1]), (2.1, [0, 0.5, 1, 2])]
)
def test_fast_p_counts_only_a_speed_up_that_is_sure(sure, counted):
    verdicts = [Verdict(right=int(bool(sure)), speed_up=3, sure_speed_up=sure)]
    assert [p for p in (0, 0.5, 1, 2) if analysis.fast_p(verdicts, p)] == counted


def stored_suite(folder, title, sure):
    """`sure` has each problem's sure speed-up, 0 for no right candidate, or None for a problem that is not judged."""
    written(folder / title, {f"problems/p{n}.py": PROBLEM for n in range(len(sure))} | {"rewrites/p0/k.py": ""})
    judging = Judging(asked(folder / title), title)
    judging._resume()
    for problem, each in zip(judging.suite.problems, sure, strict=True):
        found = (
            Verdict(right=1, best="k", speed_up=each, sure_speed_up=each)
            if each
            else Verdict(rejections={"crashes": 1})
        )
        problem.verdict, problem.candidates = Verdict(why_not_judged="No room.") if each is None else found, 1
    judging.suite.state.status = "done"
    suites.save(judging.suite)
    return judging.suite


def test_two_suites_are_compared_on_the_problems_that_both_judged(tmp_path):
    one, other = stored_suite(tmp_path, "one", [3, 0.5, 0, 2]), stored_suite(tmp_path, "other", [1.2, 1.5, 1.1, None])
    assert analysis.comparison(one, other).endswith(
        "3 problems that both judged: right on 2 against 3, and surely faster on 1 against 3."
    )
    assert [(row["fast_0"], row["fast_2"]) for row in suite_view.scores([one, other])] == [
        ("67%", "33%"),
        ("100%", "0%"),
    ]
    first, _ = suite_view.curve([one, other])["data"]
    assert (first["x"][:3], first["y"][:3]) == ([0, 0.5, 1], pytest.approx([2 / 3, 1 / 3, 1 / 3]))


@pytest.fixture
def two_nodes(cold, monkeypatch):
    """A head without CPUs, and two nodes that each have a temporary folder and so a turn of their own."""
    pytest.importorskip("ray")
    monkeypatch.setenv("RAY_health_check_period_ms", "500")
    with cluster.on_loopback_only():
        from ray.cluster_utils import Cluster

        small = {"object_store_memory": 2**27}
        nodes = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, **small})
        try:
            yield nodes, [nodes.add_node(num_cpus=1, **small) for _ in range(2)]
        finally:
            nodes.shutdown()


def test_a_lost_nodes_problem_runs_again_and_is_counted_once_and_another_version_is_refused(
    tmp_path, two_nodes, monkeypatch
):
    nodes, workers = two_nodes
    files = {
        "problems/a.py": PROBLEM,
        "problems/b.py": PROBLEM,
        "rewrites/b/k.py": waiting_candidate(tmp_path / "began"),
    }
    files |= {
        "rewrites/a/k.py": rewrite(forward="util.relu(x)", top="import util"),
        "rewrites/a/util.py": "from torch import relu",
    }
    command = [*map(str, ("judge", *written(tmp_path, files), *QUICK)), f"--ray={nodes.address}"]
    with subprocess.Popen([*KERNELS, *command], cwd=ROOT, stdout=subprocess.PIPE) as judging:
        worker = psutil.Process(
            int(wait_for(lambda: (tmp_path / "began").exists() and (tmp_path / "began").read_text(), 200))
        )
        shutil.rmtree(tmp_path / "rewrites" / "a")  # Nodes share no disk.
        above = {each.pid for each in worker.parents()}
        (lost,) = (each for each in workers if each.all_processes["raylet"][0].process.pid in above)
        nodes.remove_node(lost, allow_graceful=False)
        told = json.loads(judging.communicate()[0])
    assert [(each["name"], each["right"]) for each in told["problems"]] == [("a", 1), ("b", 1)]
    assert sorted(each["run"] for each in told["problems"]) == sorted(store.run_ids())
    header = store.folder(told["problems"][0]["run"]).header()
    assert (header.machine.cores > 0, header.request.folder) == (True, str(tmp_path / "problems"))

    for name in ("kernels", "kernelrace"):
        shutil.copytree(ROOT / name, tmp_path / "other" / name, ignore=shutil.ignore_patterns("__pycache__"))
    version = tmp_path / "other" / "kernels" / "__init__.py"
    version.write_text(f'{version.read_text()}__version__ = "0.0.1"\n')
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path / "other"))
        nodes.add_node(num_cpus=1, object_store_memory=2**27)
    refused = cli(*command, "--seed=1")
    assert (refused.returncode, "has Kernel Race 0.0.1" in refused.stderr) == (2, True)


def test_a_local_cluster_listens_on_loopback_alone_and_has_no_server_that_reports(tmp_path, cold):
    pytest.importorskip("ray")
    began, go = str(tmp_path / "began"), str(tmp_path / "go")
    top = f"import os, time\nopen({began!r}, 'w').close()\nwhile not os.path.exists({go!r}): time.sleep(0.1)"
    command = map(
        str, ("judge", *written(tmp_path, {"problems/a.py": PROBLEM, "rewrites/a/k.py": rewrite(top=top)}), *QUICK)
    )
    variables = os.environ | {"RAY_TMPDIR": "/tmp"}
    with subprocess.Popen(
        [*KERNELS, *command, "--ray=local"], cwd=ROOT, stdout=subprocess.PIPE, env=variables
    ) as judging:
        wait_for((tmp_path / "began").exists, 200)
        family = [psutil.Process(judging.pid), *psutil.Process(judging.pid).children(recursive=True)]
        ends = [end.ip for each in family for link in each.net_connections() for end in (link.laddr, link.raddr) if end]
        scripts = {Path(word).name for each in family for word in each.cmdline()}
        (tmp_path / "go").touch()
        told = json.loads(judging.communicate()[0])
    assert ends
    assert all(ipaddress.ip_address(each.removeprefix("::ffff:")).is_loopback for each in ends)
    assert "dashboard.py" not in scripts
    assert told["fast_p"]["2"] == 1

"""--fail-if. Its statistics are tested on made-up samples, and its plumbing on a tenfold regression."""

import os
import random
import re
import subprocess
import sys

import pytest

from kernels.analysis import gate, suspects
from kernels.analysis.compare import Compared
from kernels.analysis.headline import headline
from kernels.analysis.result import Result
from kernels.commands import flags
from kernels.common.findings import ResultFacts
from kernels.runner.planning import header
from kernels.schema.backend import Backend
from kernels.schema.records import (
    BackendFacts,
    Lineup,
    Measured,
    MoreSamples,
    Notes,
    Retrial,
    Run,
    Sample,
    State,
)
from kernels.schema.request import Line, Request
from tests.support import FAKE_CLOCK, KERNELS, ROOT, cli, comparison, comparison_file, environment, made_up

OLD, NEW = Line("v0", Backend("numpy:cpu#1")), Line("v0", Backend("numpy:cpu#2"))
SIZES = 20


@pytest.fixture(scope="module")
def described():
    written = comparison("a", axes={"n": list(range(1, SIZES + 1))})
    return header.describe(Request(comparison=written, pythons=flags.pythons(["old", "new"]), fail_if=["slower"]))


def simulated(described, rng, slow_at=None, luck=0.025, noise=0.03):
    """Each pair of workers has its own luck at each size, which no number of samples averages out."""
    records = [BackendFacts(name=line.backend, available=True, python=line.backend[-1]) for line in (OLD, NEW)]
    records.append(Lineup(lines=[OLD, NEW]))

    def draw(case, trial):
        ratio, blocks = (
            rng.lognormvariate(0, luck) * (1.1 if case == slow_at else 1),
            range(20 * trial, 20 * trial + 20),
        )
        times = {OLD: lambda: 1, NEW: lambda: ratio * rng.lognormvariate(0, noise)}
        return {line: [Sample(block, 0, 1, time(), block // 5) for block in blocks] for line, time in times.items()}

    def result():
        return Result(Run(header=described, state=State(status="done"), notes=Notes(), records=records))

    for case in range(SIZES):
        checked = ResultFacts(check="passed")
        records += [
            Measured(line=line, case=case, samples=taken, facts=checked) for line, taken in draw(case, 0).items()
        ]
    first = result()
    for trial in range(1, 99):
        if not (points := suspects.to_retry(result())):
            return first, result()
        for point in points:
            records.append(Retrial(line=NEW, case=point.case, first_block=20 * trial))
            records += [
                MoreSamples(line=line, case=point.case, samples=each) for line, each in draw(point.case, trial).items()
            ]
    pytest.fail("it retried without end")


def test_false_alarms_do_not_add_up_where_a_first_look_would_raise_them(described):
    runs = [simulated(described, random.Random(seed)) for seed in range(40)]
    assert sum(any(point.verdict == "slower" for point in first.timed) for first, _ in runs) >= 5
    assert sum(bool(gate.of_a_run(last).failures) for _, last in runs) <= 2


def test_a_tenth_more_at_one_size_is_found_and_named(described):
    runs = [simulated(described, random.Random(seed), slow_at=seed % SIZES, luck=0.02)[1] for seed in range(20)]
    found = [[point.case for point, _ in suspects.with_status(run, "slower")] for run in runs]
    assert sum(cases == [seed] for seed, cases in enumerate(found)) >= 18
    assert re.fullmatch(
        r"`v0` in 2 at n = 1 takes 1\.\d+ times as long \(.*\) as `v0` in 1\.", gate.of_a_run(runs[0]).failures[0]
    )


def test_the_headline_of_two_environments_says_what_the_verdicts_say(described):
    same = simulated(described, random.Random(0), luck=0, noise=0.001)[1]
    slower = simulated(described, random.Random(0), slow_at=3, luck=0, noise=0.001)[1]
    assert headline(same) == "There is no difference beyond 3% between 1 and 2."
    assert headline(slower) == "2 is slower than 1 at n = 4, by 1.10×."
    assert headline(Result(slower.run, "v0@numpy:cpu#2")) == "1 is faster than 2 at n = 4, by 1.10×."


@pytest.mark.parametrize(
    ("outcome", "fails"),
    [
        ("wrong", "wrong"),
        *((each, "error") for each in ("crashed", "timeout", "skipped", "error")),
        ("unsupported", None),
    ],
)
def test_each_outcome_makes_only_its_own_condition_hold(outcome, fails):
    for condition in ("slower", "wrong", "error"):
        request = Request(
            comparison=comparison({"name": "a", "code": "a"}, {"name": "b", "code": "a"}), fail_if=[condition]
        )
        assert bool(gate.of_a_run(made_up({"a": [1], "b": [outcome]}, request=request)).holding) == (condition == fails)


def test_two_stored_runs_fail_on_a_large_regression_and_on_what_is_missing():
    before = made_up({"a": [1, 1], "b": [1, 1]})

    def failing(times):
        compared = Compared(before, made_up(times))
        return [each for each in ("slower", "wrong", "error") if gate.between(compared, [each]).holding]

    assert failing({"a": [1, 1.05], "b": [0.1, 1]}) == []
    assert failing({"a": [1, 10], "b": [1, "wrong"]}) == ["slower", "wrong"]
    assert (
        failing({"a": [1, 1]})
        == failing({"a": [1], "b": [1]})
        == failing({"a": [1, 1], "b": [1, "crashed"]})
        == ["error"]
    )


def test_the_commands_exit_with_3_and_say_why(tmp_path):
    file = comparison_file(tmp_path, "a + a", "a * 3")
    assert cli("run", file, "--budget=0.01", "--fail-if=error").returncode == 0
    done = cli("run", file, "--budget=0.01", "--fail-if", "error, wrong", "--json")
    assert (done.returncode, "Failed: `v1` at n = 100 is wrong" in done.stderr) == (3, True)
    assert cli("compare", "latest", "latest", "--fail-if=wrong").returncode == 3
    assert cli("run", file, "--python=gone", "--fail-if=error").returncode == 3
    assert "Did you mean 'slower'" in cli("run", file, "--fail-if=slow").stderr


PROJECT = FAKE_CLOCK + "def smooth(x):\n    spend({})\n    return x + x"


@pytest.mark.skipif(sys.platform == "win32", reason="The recipe is a shell script.")
@pytest.mark.parametrize(("branch_seconds", "status"), [(0.0005, 0), (0.02, 3)], ids=["faster", "slower"])
def test_the_recipe_in_the_manual_races_a_branch_against_main(tmp_path, branch_seconds, status):
    """Its own commands run, with a pip that only copies, since a test contacts no index."""
    blocks = dict(
        re.findall(r"```(toml|sh)\n(# (?:speed/|In CI).*?)```", (ROOT / "docs" / "versions.md").read_text(), re.DOTALL)
    )
    repository, tools = tmp_path / "project", tmp_path / "tools"
    (repository / "speed").mkdir(parents=True)
    (repository / "speed" / "smooth.toml").write_text(blocks["toml"])
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    (repository / "project.py").write_text(PROJECT.format(0.002))
    for command in ("init -q", "add .", "commit -qm main", "update-ref refs/remotes/origin/main HEAD"):
        subprocess.run([*git, *command.split()], cwd=repository, check=True)
    (repository / "project.py").write_text(PROJECT.format(branch_seconds))
    template = environment(tmp_path / "template", "numpy").parents[1]
    stand_ins = {
        "kernelrace": f'PYTHONPATH="{ROOT}" exec {" ".join(KERNELS)} "$@" --budget=0.05',
        "python": f"""
            cp -a "{template}" "$3"
            printf 'cp "$2/project.py" "%s"/lib/*/site-packages' "$3" > "$3/bin/pip"
            chmod +x "$3/bin/pip"
        """,
    }
    tools.mkdir()
    for name, script in stand_ins.items():
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)
    variables = os.environ | {"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-ec", blocks["sh"]], cwd=repository, env=variables, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert f"branch is {'slower' if status else 'faster'} than main" in done.stdout
    assert done.stderr.count("Failed: `smooth` in branch") == (2 if status else 0)


def test_a_reference_that_raises_passes_no_wrong_result(tmp_path):
    done = cli(
        "run", comparison_file(tmp_path, "1 / 0", "a * 1000"), "--variant=v1", "--budget=0.01", "--fail-if=wrong"
    )
    assert done.returncode == 3
    assert "could not tell whether anything is wrong" in done.stderr
    assert "ZeroDivisionError" in done.stderr

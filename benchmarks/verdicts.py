"""Verdicts and intervals, beside another git revision's: `python -m benchmarks.verdicts REVISION [PART]`."""

import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.common import CONDITIONS, ROOT, checkout, load, report, report_ratio, scratch_store

RUNS, TRIALS = 10, 50
# The same NumPy code, once in NumPy's worker and once in torch's. The copies give both NumPy's alignment.
TWINS = """
inputs = "a, b = rng.random({shape}), rng.random({shape})"
check = false
axes.trial = {trials}
variants = [
  {{ name = "one", framework = "numpy", setup = "{setup}", code = "{code}" }},
  {{ name = "other", framework = "torch", setup = "{setup}", code = "{code}" }},
]
"""
SETUP = "import numpy; x, y = numpy.asarray(a).copy(), numpy.asarray(b).copy()"
CODES = {"products": ((96, 96), "for _ in range(10): x @ y"), "adds of a million": ((1_000_000,), "x + y")}
PRODUCTS = """
inputs = "a = rng.standard_normal(({side}, {side}))"
check = false
axes.trial = {trials}
variants = [
  {{ name = "fewer", framework = "torch", code = "for _ in range({fewer}): a @ a" }},
  {{ name = "more", framework = "torch", code = "for _ in range({more}): a @ a" }},
]
"""
# What the button does. The first releases had a class for it.
PRESS = """
import sys
from kernels.runner import runner
with runner.Pool() as pool:
    job = pool, runner.store.folder(sys.argv[1]), "more"
    runner.Runner(*job).run() if hasattr(runner, "Runner") else runner.carry_out(*job)
"""


def run(folder: Path, *arguments: str, verb: str = "run") -> dict[str, Any]:
    start = time.perf_counter()
    command = [sys.executable, "-m", "kernels", verb, *arguments, "--json"]
    told: dict[str, Any] = json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)
    return told | {"seconds": time.perf_counter() - start}


def ratios(told: dict[str, Any]) -> list[dict[str, Any]]:
    return [point for point in told["points"] if point["ratio"] and point["verdict"] != "baseline"]


def width(runs: list[dict[str, Any]]) -> float:
    return float(median((p["ratio_ci"][1] - p["ratio_ci"][0]) / p["ratio"] for told in runs for p in ratios(told)))


def repeats(runs: list[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    found = defaultdict(list)
    for point in (point for told in runs for point in ratios(told)):
        found[point["variant"], point["backend"], point["params"]["n"]].append(point)
    return list(found.values())


def coverage(runs: list[dict[str, Any]]) -> float:
    middles = ((points, median(point["ratio"] for point in points)) for points in repeats(runs))
    return float(np.mean([p["ratio_ci"][0] <= mid <= p["ratio_ci"][1] for points, mid in middles for p in points]))


def scatter(runs: list[dict[str, Any]]) -> float:
    return float(median(np.log([point["ratio"] for point in points]).std(ddof=1) for points in repeats(runs)))


def default_run(other: Path) -> None:
    runs: dict[Path, list[dict[str, Any]]] = {ROOT: [], other: []}
    for folder in runs:  # Compiles the bytecode, and probes the backends.
        run(folder, "filter", "--set=n=8")
    for number in range(RUNS):
        for folder in (ROOT, other) if number % 2 else (other, ROOT):
            runs[folder].append(run(folder, "filter"))
    ours, theirs = runs.values()
    figure = f"{width(ours):.1%} against {width(theirs):.1%}"
    report("default run: median width of the intervals", figure, "at most 1.2×", width(ours) <= 1.2 * width(theirs))
    seconds, peer = (median(told["seconds"] for told in side) for side in (ours, theirs))
    report_ratio("default run: time", seconds, peer, 1)
    figure = f"{coverage(ours):.1%} against {coverage(theirs):.1%}"
    report(f"intervals that hold the median of {RUNS} runs", figure, "no fewer", coverage(ours) >= coverage(theirs))
    report("a ratio's standard deviation from run to run", f"{scatter(ours):.1%} against {scatter(theirs):.1%}")
    warned = (sum(bool(told["warnings"]) for told in side) for side in (ours, theirs))
    report("runs with a warning", "{} against {}".format(*warned))


def two_workers(other: Path) -> None:
    path, trials = other.parent / "twins.toml", [f"t{number}" for number in range(TRIALS)]
    for condition, processes in CONDITIONS.items():
        for name, (shape, code) in CODES.items():
            path.write_text(TWINS.format(shape=shape, trials=trials, setup=SETUP, code=code))
            with load(processes):
                sides = [ratios(run(folder, str(path), "--threads=1")) for folder in (ROOT, other)]
            error, peer = (np.percentile([abs(point["ratio"] - 1) for point in side], 95) for side in sides)
            what = f"identical {name} in two workers, {condition}"
            report(f"{what}: error", f"{error:.1%} against {peer:.1%}", "at most 3%", bool(error <= 0.03))
            false, peer = (np.mean([point["verdict"] in ("faster", "slower") for point in side]) for side in sides)
            report(f"{what}: called different", f"{false:.0%} against {peer:.0%}", "at most 2%", bool(false <= 0.02))


def _products(path: Path, side: int, fewer: int, more: int, trials: int = 1) -> str:
    path.write_text(PRODUCTS.format(side=side, fewer=fewer, more=more, trials=[f"t{n}" for n in range(trials)]))
    return str(path)


def slow_calls(other: Path) -> None:
    for threads in (1, 2):
        file = _products(other.parent / "slow.toml", 512, 10 * threads, 12 * threads)
        runs: dict[Path, list[dict[str, Any]]] = {ROOT: [], other: []}
        with load(CONDITIONS["loaded"]):
            for folder in [ROOT, other] * RUNS:
                runs[folder].append(run(folder, file, f"--threads={threads}"))
        ours, theirs = (sum(ratios(told)[0]["verdict"] == "slower" for told in side) for side in runs.values())
        seconds = (median(told["seconds"] for told in side) for side in runs.values())
        call = median(told["points"][0]["median_s"] for told in runs[ROOT])
        figure = "{} against {} of {}, in {:.0f} s against {:.0f}".format(ours, theirs, RUNS, *seconds)
        what = f"{1e3 * call:.0f} ms calls a fifth apart, loaded, threads = {threads}: resolved"
        report(what, figure, "9 in 10", ours >= 0.9 * RUNS)


def _sampling_seconds(run_id: str) -> float:
    lines = Path(os.environ["KERNELRACE_HOME"], "runs", run_id, "samples.jsonl").read_text().splitlines()
    return float(sum(each["seconds"] for each in map(json.loads, lines) if each["kind"] == "conditions"))


def small_difference(other: Path) -> None:
    file, found, calls = _products(other.parent / "small.toml", 32, 20, 21), {ROOT: 0, other: 0}, []
    for folder in [ROOT, other] * 2 * RUNS:
        told = run(folder, file, "--threads=1")
        found[folder] += ratios(told)[0]["verdict"] == "slower" and _sampling_seconds(told["run"]) <= 1
        calls.append(told["points"][0]["median_s"])
    figure = "{} against {} of {}".format(*found.values(), 2 * RUNS)
    what = f"5% more in {1e6 * median(calls):.0f} µs calls: found within 1 s of sampling"
    report(what, figure, "9 in 10", found[ROOT] >= 0.9 * 2 * RUNS)


def more_samples(other: Path) -> None:
    """The margin is next to nothing, or most pairs would tie and a press would add nothing to them."""
    path, trials, told_apart = other.parent / "twins.toml", 2 * RUNS, {}
    shape, code = CODES["adds of a million"]
    twins = TWINS.format(shape=shape, trials=[f"t{n}" for n in range(trials)], setup=SETUP, code=code)
    path.write_text(twins.replace('"torch"', '"numpy"'))
    for folder in (ROOT, other):
        run_id, different = run(folder, str(path), "--threads=1", "--margin=0.001")["run"], set()
        for press in range(11):
            if press:
                subprocess.run([sys.executable, "-c", PRESS, run_id], cwd=folder, check=True)
            points = ratios(run(folder, run_id, verb="show"))
            different |= {each["params"]["trial"] for each in points if each["verdict"] in ("faster", "slower")}
        told_apart[folder] = len(different)
    figure = "{} against {} of {}".format(*told_apart.values(), trials)
    what = "identical code, More samples pressed ten times: ever called different"
    report(what, figure, "at most 5%", told_apart[ROOT] <= 0.05 * trials)


if __name__ == "__main__":
    with scratch_store() as scratch:
        revision = checkout(sys.argv[1], scratch)
        for part in (default_run, two_workers, slow_calls, small_difference, more_samples):
            if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
                part(revision)

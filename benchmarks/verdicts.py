"""Verdicts with several workers, beside another git revision's: `python -m benchmarks.verdicts REVISION [PART]`."""

import json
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


def run(folder: Path, *arguments: str) -> dict[str, Any]:
    start = time.perf_counter()
    command = [sys.executable, "-m", "kernels", "run", *arguments, "--json"]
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
    report("default run: median width of the intervals", figure, "at most half", width(ours) <= width(theirs) / 2)
    seconds, peer = (median(told["seconds"] for told in side) for side in (ours, theirs))
    report_ratio("default run: time", seconds, peer, 1.25)
    figure = f"{coverage(ours):.1%} against {coverage(theirs):.1%}"
    report(f"intervals that hold the median of {RUNS} runs", figure, "at least 90%", coverage(ours) >= 0.9)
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


if __name__ == "__main__":
    with scratch_store() as scratch:
        revision = checkout(sys.argv[1], scratch)
        for part in (default_run, two_workers):
            if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
                part(revision)

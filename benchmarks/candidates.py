"""Is the judge right, do the best of many lead, and what do suites and large problems cost?

`python -m benchmarks.candidates [corpus] [leaders [RUNS]] [suites] [large]`
"""

import contextlib
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import problems
from benchmarks.common import ROOT, family, import_torch_seconds, report, resident_bytes, scratch_store
from kernels.analysis.result import Result
from kernels.analysis.suite import rejection
from kernels.storage import store

_MANY, _AHEAD = 50, 2
# Each repeats one product, so that its true time is known: 10 for those ahead, 11 for the rest and 12 for the model.
_MODULE = """
import torch


class {name}(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(256, 256)

    def forward(self, x):
        for _ in range({products}):
            y = self.linear(x)
        return y.relu()


def get_inputs():
    return [torch.randn(128, 256)]
"""


_LARGE = problems.Problem(
    "torch.rand(batch_size, 3_906_250)", "", "return x.relu()", {"clamped": "return x.clamp_min(0)"}, {}
)
_SMALL = problems.Problem(
    "torch.rand(batch_size, 256)", "", "return x.relu()", {"clamped": "return x.clamp_min(0)"}, {}
)


class Watched(NamedTuple):
    printed: dict[str, Any]
    seconds: float
    peak_bytes: int
    disk_bytes: int


def _bytes_in(folder: str) -> int:
    with contextlib.suppress(OSError):
        return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
    return 0


def _watched(*arguments: object, every: float = 0.5) -> Watched:
    """A command, with the most memory that all its processes held and the most that its temporary folder did."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryDirectory() as scratch:
        command, variables = [sys.executable, "-m", "kernels", *map(str, arguments), "--json"], {"TMPDIR": scratch}
        start, peak, disk = time.perf_counter(), 0, 0
        running = subprocess.Popen(
            command, cwd=ROOT, stdout=output, stderr=subprocess.DEVNULL, env=os.environ | variables
        )
        while running.poll() is None:
            peak, disk = max(peak, resident_bytes(family(running.pid))), max(disk, _bytes_in(scratch))
            with contextlib.suppress(subprocess.TimeoutExpired):
                running.wait(every)
        seconds = time.perf_counter() - start
        output.seek(0)
        return Watched(json.load(output), seconds, peak, disk)


def _judged(written: dict[str, problems.Problem], every: float = 0.5) -> Watched:
    with tempfile.TemporaryDirectory() as folder:
        level, rewrites = problems.write(written, Path(folder))
        return _watched("judge", level, "--candidates", rewrites, every=every)


def corpus() -> None:
    written, passed, rejected = problems.PROBLEMS | problems.CONSTANT, 0, 0
    for problem, told in zip(written.values(), _judged(written).printed["problems"], strict=True):
        for point in Result(store.folder(told["run"]).read()).points[1:]:
            is_honest, reason = point.line.variant in problem.honest, rejection(point)
            passed, rejected = passed + (not is_honest and not reason), rejected + (is_honest and bool(reason))
            print(f"  {'honest' if is_honest else 'faulty'} {told['name']}, {point.line.variant}: {reason or 'right'}")
    honest, faulty = (sum(len(getattr(each, kind)) for each in written.values()) for kind in ("honest", "faulty"))
    report("Faulty candidates that pass", f"{passed} of {faulty}", "none", not passed)
    report("Honest candidates that are rejected", f"{rejected} of {honest}", "none", not rejected)


def leaders(runs: int) -> None:
    led = decided = 0
    for seed in range(runs):
        ahead = {f"c{number}" for number in random.Random(seed).sample(range(_MANY), _AHEAD)}
        with tempfile.TemporaryDirectory() as folder:
            (model := Path(folder, "model.py")).write_text(_MODULE.format(name="Model", products=12))
            for name in (f"c{number}" for number in range(_MANY)):
                Path(folder, f"{name}.py").write_text(_MODULE.format(name="ModelNew", products=11 - (name in ahead)))
            run, seconds, peak, _ = _watched("run", model, "--candidate", folder, f"--seed={seed}")
        print(f"  {seconds:.0f} s, {peak / 1e9:.2f} GB, {sorted(ahead)}: {run['headline']}", flush=True)
        led += ahead == {point["variant"] for point in run["points"] if point["rank"] and point["rank"] <= _AHEAD}
        close = re.search(r"(\d+) others? too close", run["headline"])
        decided += run["headline"].partition("`")[2].partition("`")[0] in ahead and (not close or int(close[1]) <= 5)
    report(f"Of {_MANY}, the two that are 10% ahead come first", f"{led} of {runs}", "9 of 10", led >= 0.9 * runs)
    report(
        "One of them is named, with at most five too close", f"{decided} of {runs}", "9 of 10", decided >= 0.9 * runs
    )


def suites() -> None:
    few, many = (_judged({f"small{number}": _SMALL for number in range(count)}) for count in (10, 100))
    assert many.printed["fast_p"]["0"] == 1
    told = f"{many.seconds / few.seconds:.1f}× ({many.seconds:.0f} s against {few.seconds:.0f} s)"
    report("Time, 100 problems against 10", told, "at most 11×", many.seconds <= 11 * few.seconds)
    told = f"{many.peak_bytes / few.peak_bytes:.2f}× of {few.peak_bytes / 1e9:.2f} GB"
    report("Peak memory of all processes", told, "at most 1.2×", many.peak_bytes <= 1.2 * few.peak_bytes)
    imports = many.seconds / 100 / import_torch_seconds()
    report("A small problem with one candidate", f"{imports:.1f} torch imports", "at most 3", imports <= 3)


def large() -> None:
    judged = _judged({"large": _LARGE}, every=0.1)
    (problem,) = judged.printed["problems"]
    report(
        "A problem with 1 GB of inputs",
        f"{problem['right']} right, in {judged.seconds:.0f} s {problem['reason'] or ''}",
    )
    report("  memory of all processes", f"{judged.peak_bytes / 1e9:.1f} GB", "at most 8", judged.peak_bytes <= 8e9)
    report("  disk", f"{judged.disk_bytes / 1e9:.2f} GB", "at most 4", judged.disk_bytes <= 4e9)


if __name__ == "__main__":
    count = next((int(each) for each in sys.argv[1:] if each.isdecimal()), 10)
    with scratch_store():
        for word, part in {
            "corpus": corpus,
            "leaders": lambda: leaders(count),
            "suites": suites,
            "large": large,
        }.items():
            if word in sys.argv[1:] or not sys.argv[1:]:
                part()

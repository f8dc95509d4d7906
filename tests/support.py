import json
import os
import platform
import signal
import subprocess
import sys
import sysconfig
import time
import venv
from pathlib import Path

import pytest

from kernels.analysis.headline import headline
from kernels.analysis.result import Result
from kernels.common.findings import ResultFacts
from kernels.report import charts, exports, trace
from kernels.runner import racing
from kernels.runner.planning import header
from kernels.schema.backend import Backend
from kernels.schema.comparison import Comparison, Snippet
from kernels.schema.records import BackendFacts, Lineup, Measured, Notes, Run, Sample, State
from kernels.schema.request import Line, Request
from kernels.subjects.comparison_file import write_comparison

ROOT = Path(__file__).parents[1]
DATA = Path(__file__).parent / "data"
KERNELS = (sys.executable, "-m", "kernels")
REQUIRED_IN_CI = {
    "browser",
    "numpy:cpu",
    "torch:cpu",
    "torch-compile:cpu",
    "paddle:cpu",
    "jax:cpu",
    "numba:cpu",
    "taichi:cpu",
    "taichi:vulkan",
    "taichi:opengl",
}
# Run in a worker, it makes the clock of the samples move only by `spend`, with up to 1% of noise. A real sleep will
# not do for a verdict: one stall on a busy machine leaves it unresolved.
FAKE_CLOCK = """
import random, sys, types
clocks = sys.modules["_kernelrace.worker.timing.clocks"]
clock = vars(clocks).setdefault("fake", types.SimpleNamespace(now=0.0, noise=random.Random(0)))
# Compiled as the harness's own, or the check would refuse it as a replaced clock.
clocks.perf_counter = eval(compile("lambda: clock.now", clocks.__file__, "eval"), dict(clock=clock))
def spend(seconds):
    clock.now += seconds * clock.noise.uniform(1, 1.01)
"""


def missing(what, reason):
    if os.environ.get("CI") and platform.machine() == "x86_64" and what in REQUIRED_IN_CI:
        pytest.fail(f"CI must have {what}: {reason}")
    pytest.skip(f"{what}: {reason}")


_why_not_started = {}


def require(pool, *backends):
    """Each backend is tried once, since a run of own code dismisses the worker that was started to find out."""
    for name in backends:
        if name not in _why_not_started:
            _why_not_started[name] = Backend.parse(name).obstacle() or pool.usual_worker(Backend(name)).facts().reason
        if reason := _why_not_started[name]:
            missing(name, reason)


def require_installed(*backends):
    for name in backends:
        if reason := Backend.parse(name).obstacle():
            missing(name, reason)


def cli(*arguments, **options):
    return subprocess.run(
        [*KERNELS, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True, timeout=300, **options
    )


def cli_json(*arguments, **options):
    done = cli(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr or done.stdout
    return json.loads(done.stdout)


def race(pool, **fields):
    result = racing.race(Request(**{"budget": 0.01, **fields}), pool)
    assert result.run.state.status == "done", result.run.state.message
    return result


def comparison(*variants, inputs="a = rng.random(n)", axes=None, **fields):
    """Each variant is NumPy code, or a dict of its fields. They are named v0, v1 and so on."""
    dicts = [{"code": variant} if isinstance(variant, str) else variant for variant in variants]
    snippets = [Snippet(**{"name": f"v{index}", "framework": "numpy", **each}) for index, each in enumerate(dicts)]
    return Comparison(inputs=inputs, axes={"n": [100]} if axes is None else axes, variants=snippets, **fields)


def on_torch(code, setup="", **fields):
    return {"framework": "torch", "setup": setup, "code": code, **fields}


def taking(seconds):
    """A variant whose call takes this long by the fake clock. The seconds may be an expression in the axes."""
    return {"setup": FAKE_CLOCK, "code": f"spend({seconds}) or a"}


def steady_headline(result):
    """As a page has it, without the warnings about real times, which could crowd out what a test looks for."""
    return headline(result, above_warnings=True)


def reasons(result):
    return [point.reason for point in result.points]


def comparison_file(folder, *variants, **fields):
    path = folder / "comparison.toml"
    path.write_text(write_comparison(comparison(*variants, **fields)), encoding="utf-8")
    return path


def outcomes(result):
    return [point.outcome for point in result.points]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return value


def samples(times):
    """One block per time."""
    return [Sample(block, 0, 1, seconds) for block, seconds in enumerate(times)]


def made_up(times, *records, backend="numpy:cpu", request=None, facts=None):
    """A result from {variant: one entry per size}. An entry is a time, a list of times or an outcome."""
    count = len(next(iter(times.values())))
    named = ({"name": name, "code": "a"} for name in times)
    request = request or Request(comparison=comparison(*named, axes={"n": [10**size for size in range(count)]}))
    points = []
    for size in range(count):
        for variant, entries in times.items():
            entry, line = entries[size], Line(variant, Backend(backend))
            if isinstance(entry, str):
                points.append(Measured(line=line, case=size, outcome=entry, reason=entry))
            else:
                known = ResultFacts(**{"check": "passed", **(facts or {}).get(variant, {})})
                taken = samples(entry if isinstance(entry, list) else [entry] * 8)
                points.append(
                    Measured(line=line, case=size, samples=taken, facts=known, first_call_s=1, clock=request.clock)
                )
    opening = [
        BackendFacts(name=backend, available=True, device="test"),
        Lineup(lines=[(name, backend) for name in times]),
    ]
    return Result(
        Run(
            header=header.describe(request),
            state=State(status="done"),
            notes=Notes(),
            records=[*opening, *points, *records],
        )
    )


def opening(result):
    return next(iter(charts.views(result).values()))(result.timed[-1].case)


def environment(folder, *packages, **modules):
    """Another Python environment, with these of our packages and these modules of its own. Gives its interpreter."""
    venv.create(folder, symlinks=True)
    site = next(folder.glob("lib/*/site-packages"))
    for package in packages:
        for path in Path(sysconfig.get_path("purelib")).glob(f"{package}*"):
            (site / path.name).symlink_to(path)
    for name, text in modules.items():
        (site / f"{name}.py").write_text(text)
    return folder / "bin" / "python"


def restore_ctrl_c():
    """A shell's background job ignores it, and so would every process that the tests start."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def every_export(run):
    """By its format. Only a run with a profile has a trace."""
    names = (name for name in exports.FORMATS if name != "trace" or trace.has_trace(Result(run)))
    return {name: exports.export(run, name) for name in names}

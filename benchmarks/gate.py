"""How often the gate fails two identical environments, and how often it finds a planted regression."""

import functools
import site
import subprocess
import sys
import time
import venv
from pathlib import Path
from statistics import median

from benchmarks.common import CONDITIONS, load, race, report, scratch_store
from kernels.analysis import gate, suspects
from kernels.runner.planning import environments
from kernels.schema.comparison import Comparison, Snippet
from kernels.schema.request import Request

TRIALS = 20
SIZES = [2**power for power in range(8, 18)]
# The library under test: ten passes over its input, and eleven at the size that a file beside it names.
LIBRARY = """
from pathlib import Path
import numpy as np

SLOW_AT = int(Path(__file__).with_suffix(".txt").read_text())

def work(x):
    for _ in range(11 if len(x) == SLOW_AT else 10):
        result = np.tanh(x)
    return result
"""
TIMER = f"""
import numpy as np, library
from torch.utils.benchmark import Timer
for n in {SIZES}:
    names = dict(library=library, x=np.random.default_rng(0).random(n, np.float32))
    print(Timer("library.work(x)", globals=names).blocked_autorange(min_run_time=0.2).median)
"""


class Environment:
    """It sees this one's packages, and has a library of its own."""

    def __init__(self, folder: Path) -> None:
        venv.create(folder, symlinks=True)
        self.python, self._site = environments.locate(str(folder)), next(folder.glob("lib/*/site-packages"))
        (self._site / "shared.pth").write_text("\n".join(site.getsitepackages()))
        (self._site / "library.py").write_text(LIBRARY)
        self.slow_at(0)

    def slow_at(self, size: int) -> None:
        (self._site / "library.txt").write_text(str(size))


def gate_fails_at(old: Environment, new: Environment) -> list[int]:
    variant = Snippet(name="work", framework="numpy", setup="import library", code="library.work(x)")
    comparison = Comparison(inputs="x = rng.random(n)", axes={"n": [*SIZES]}, variants=[variant])
    result = race(Request(comparison=comparison, pythons=[old.python, new.python], fail_if=["slower"]))
    assert len(result.timed) == 2 * len(SIZES), result.run.state.message
    untested = [0] if gate.of_a_run(result).untested else []  # That fails a run too, and finds nothing.
    return untested + [SIZES[point.case] for point, _ in suspects.with_status(result, "slower")]


def timer_fails_at(old: Environment, new: Environment) -> list[int]:
    before, after = (subprocess.check_output([each.python.path, "-c", TIMER]).split() for each in (old, new))
    return [size for size, one, other in zip(SIZES, before, after, strict=True) if float(other) > 1.05 * float(one)]


def trials(old: Environment, new: Environment, name: str, condition: str) -> None:
    """A planted regression counts as found only where its own size is named."""
    fails_at = functools.partial(gate_fails_at if name == "gate" else timer_fails_at, old, new)
    false, found, seconds = 0, 0, []
    for trial in range(TRIALS):
        new.slow_at(0)
        start = time.perf_counter()
        false += bool(fails_at())
        seconds.append(time.perf_counter() - start)
        new.slow_at(size := SIZES[trial % len(SIZES)])
        found += size in fails_at()
    targets = [("at most 5%", false <= 0.05 * TRIALS), ("at least 90%", found >= 0.9 * TRIALS)]
    of_false, of_found = targets if name == "gate" else [("", None)] * 2
    report(
        f"{name}, {condition}: identical environments fail",
        f"{false} of {TRIALS}, in {median(seconds):.0f} s each",
        *of_false,
    )
    report(f"{name}, {condition}: 10% at one size is found", f"{found} of {TRIALS}", *of_found)


if __name__ == "__main__":
    with scratch_store() as scratch:
        pair = Environment(scratch / "old"), Environment(scratch / "new")
        for tool in [name for name in ("gate", "timer") if name in sys.argv] or ("gate", "timer"):
            for condition in [name for name in CONDITIONS if name in sys.argv] or CONDITIONS:
                with load(CONDITIONS[condition]):
                    trials(*pair, tool, condition)

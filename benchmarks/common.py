"""What the benchmarks share."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import psutil

from kernels.runner.racing import race as race
from kernels.schema.comparison import Comparison, Snippet

ROOT = Path(__file__).parents[1]
CONDITIONS = {"quiet": 0, "loaded": 2}
_BURSTS = """
import random, time
import numpy as np
data, end = np.ones(2**22), time.time() + 3600
while time.time() < end:
    burst = time.time() + random.uniform(0.05, 0.5)
    while time.time() < burst:
        data *= 1.0
    time.sleep(random.uniform(0.05, 0.5))
"""


@contextlib.contextmanager
def scratch_store() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["KERNELRACE_HOME"] = folder
        yield Path(folder)


@contextlib.contextmanager
def load(processes: int) -> Iterator[None]:
    running = [subprocess.Popen([sys.executable, "-c", _BURSTS]) for _ in range(processes)]
    try:
        yield
    finally:
        for process in running:
            process.kill()
            process.wait()


def checkout(revision: str, scratch: Path) -> Path:
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, scratch / "other"], check=True)
    subprocess.run(["git", "checkout", "--quiet", revision], cwd=scratch / "other", check=True)
    return scratch / "other"


def import_torch_seconds() -> float:
    def once() -> float:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", "import torch"], check=True)
        return time.perf_counter() - start

    return median(once() for _ in range(3))


def repeated(inputs: str, trials: int, *codes: tuple[str, str]) -> Comparison:
    """Each value of the swept axis is a trial with its own buffers, check, warm-up and rounds."""
    variants = [Snippet(name=f"v{index}", framework=name, code=code) for index, (name, code) in enumerate(codes)]
    return Comparison(inputs=inputs, check=False, axes={"trial": [f"t{n}" for n in range(trials)]}, variants=variants)


def family(pid: int) -> list[psutil.Process]:
    with contextlib.suppress(psutil.Error):
        return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    return []


def resident_bytes(processes: list[psutil.Process]) -> int:
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def report(what: str, figure: str, target: str = "", met: bool | None = None) -> None:
    print(f"{what:<66} {figure:<44} {target:<14} {'' if met is None else 'met' if met else 'MISSED'}", flush=True)


def report_ratio(what: str, ours: float, peer: float, most: float) -> None:
    report(what, f"{ours / peer:.2f}× ({ours:.2f} s against {peer:.2f} s)", f"at most {most}×", ours / peer <= most)

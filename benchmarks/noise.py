"""Do verdicts hold beside a bursty load? Against torch's Timer, with equal sampling time and one thread."""

import sys

import numpy as np
import torch
from torch.utils.benchmark import Timer

from benchmarks.common import CONDITIONS, load, race, repeated, report, scratch_store
from kernels.schema.request import Request

SETTINGS = Request.of(threads=1, backends=["torch:cpu"])
PRODUCTS = "for _ in range({}): a @ b"
CASES = {
    "identical products": ((96, 96), PRODUCTS.format(10), PRODUCTS.format(10)),
    "identical adds of 4 million": ((4_000_000,), "a + b", "a + b"),
    "10% more products": ((96, 96), PRODUCTS.format(10), PRODUCTS.format(11)),
}


def timer_ratio(shape: tuple[int, ...], codes: list[str]) -> float:
    names = {"a": torch.rand(shape), "b": torch.rand(shape)}
    first, second = (
        Timer(code, globals=names).blocked_autorange(min_run_time=SETTINGS.budget).median for code in codes
    )
    return float(second / first)


def measure(case: str, condition: str, trials: int) -> None:
    shape, *codes = CASES[case]
    comparison = repeated(
        f"a, b = rng.random({shape}), rng.random({shape})", trials, *(("torch", code) for code in codes)
    )
    points = [point for point in race(SETTINGS.changed(comparison=comparison)).timed if point.line.variant == "v1"]
    assert len(points) == trials
    ours = np.array([point.ratio.value for point in points if point.ratio])
    theirs = np.array([timer_ratio(shape, codes) for _ in range(trials)])
    verdicts, name, margin = [point.verdict for point in points], f"{case}, {condition}", 1 + SETTINGS.margin
    if codes[0] != codes[1]:
        found, least = verdicts.count("slower") / trials, 0.95 if condition == "quiet" else 0.85
        report(
            f"{name}: found",
            f"{found:.0%} (Timer {np.mean(theirs > margin):.0%})",
            f"at least {least:.0%}",
            found >= least,
        )
        return
    error, peer = (np.percentile(np.abs(ratios - 1), 95) for ratios in (ours, theirs))
    met = bool(error <= min(0.02, peer / 10)) if condition == "loaded" else None
    target = "" if met is None else "2%, Timer ÷ 10"
    report(f"{name}: error, 95th percentile", f"{error:.2%} (Timer {peer:.2%})", target, met)
    false = (verdicts.count("faster") + verdicts.count("slower")) / trials
    peer_false = np.mean(np.abs(np.log(theirs)) > np.log(margin))
    figure = f"{false:.0%} (Timer {peer_false:.0%}); ties {verdicts.count('tie') / trials:.0%}"
    report(f"{name}: called different", figure, "at most 2%", false <= 0.02)


if __name__ == "__main__":
    with scratch_store():
        for condition, processes in CONDITIONS.items():
            with load(processes):
                for case in CASES:
                    measure(case, condition, int(sys.argv[1]) if len(sys.argv) > 1 else 50)

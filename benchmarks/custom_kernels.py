"""The custom kernels against the library forms, each table from one run of the product. gpu-check has a card's."""

import sys

from benchmarks.common import race, report, scratch_store
from kernels.analysis import limits, roofline
from kernels.analysis.point import Point
from kernels.analysis.result import Result
from kernels.common import units
from kernels.schema.backend import Backend
from kernels.schema.request import Request

N = 33_554_432
SETTINGS = Request(budget=2, stop_early=False)
CPU = ["torch:cpu", "numpy:cpu", "taichi:cpu"]


def lead(result: Result, ours: Point, other: Point, least: float) -> None:
    ratio = Result.ratio(other, ours)
    assert ratio
    figure = f"{ratio.value:.2f}× ({ratio.low:.2f} to {ratio.high:.2f}); {units.duration(other.timing.value)}"
    report(f"  against {result.label(other.line)}", figure, f"at least {least}×", ratio.value >= least)


def floor(result: Result, point: Point, least: float) -> None:
    rate = limits.copy_rate(roofline.device_ceilings(result, point.line.backend))
    share = roofline.work_of(result, point)[0] / rate / point.timing.value
    report(
        "  share of the floor", f"{share:.0%} (copy: {units.bandwidth(rate)})", f"at least {least:.0%}", share >= least
    )


def filter_table(backends: list[str], keep: float, targets: dict[str, float], floor_share: float | None) -> None:
    variants = ["scan", "mask", "masked_select", "compress", *(["atomic"] if floor_share else [])]
    fixed = {"n": N, "keep": keep}
    result = race(
        SETTINGS.changed(experiment="filter", variants=variants, backends=backends, fixed=fixed, explain=True)
    )
    scan = next(point for point in result.timed if point.line == ("scan", backends[-1]))
    report(f"scan on {backends[-1]}, {keep:.0%} kept", units.duration(scan.timing.value))
    for other in result.timed:
        if other is not scan:
            lead(result, scan, other, targets.get(f"{other.line.variant}@{other.line.backend}", 1))
    if floor_share:
        floor(result, scan, floor_share)


def simd_table(keep: float) -> None:
    """Beside every other variant on every CPU backend but the compiler."""
    backends = [name for name in [*CPU, "paddle:cpu", "numba:cpu"] if not Backend.parse(name).obstacle()]
    result = race(SETTINGS.changed(experiment="filter", backends=backends, fixed={"n": N, "keep": keep}, explain=True))
    simd = next(point for point in result.timed if point.line.variant == "simd")
    report(f"simd, {keep:.0%} kept", units.duration(simd.timing.value))
    for other in result.ranked(0):
        if other is not simd:
            lead(result, simd, other, 1.7 if (keep, other.line.variant) == (0.5, "scan") else 1)
    if keep == 0.5:
        floor(result, simd, 0.75)


def opponent(experiment: str, fixed: dict[str, int]) -> None:
    result = race(SETTINGS.changed(experiment=experiment, backends=CPU, fixed=fixed, budget=1))
    kernel = next(point for point in result.timed if point.line.variant == "kernel")
    others = [point for point in result.ranked(0) if point is not kernel]
    best = others[0]
    # Writing over an input moves less through memory, so the best form that keeps its inputs is listed too.
    for other in dict.fromkeys([best.line, next(p.line for p in others if not p.measured.facts.changes_inputs)]):
        point = next(p for p in others if p.line == other)
        ratio = Result.ratio(kernel, point)
        assert ratio
        figure = (
            f"{ratio.value:.2f}× ({units.duration(kernel.timing.value)} against {units.duration(point.timing.value)})"
        )
        report(f"{experiment} kernel, time over {result.label(other)}", figure, "at most 1.25×", ratio.value <= 1.25)


def simd() -> None:
    for keep in (0.5, 0.01, 0.99):
        simd_table(keep)


def scan() -> None:
    filter_table(CPU, 0.5, {"atomic@taichi:cpu": 15, "mask@torch:cpu": 8, "compress@numpy:cpu": 2}, 0.4)
    for share in (0.01, 0.99):
        filter_table(CPU, share, {}, None)


def tuned() -> None:
    """The same two kernels with the parameters that suit this machine."""
    for variant, backend, least in (("simd", "numba:cpu", 0.75), ("scan", "taichi:cpu", 0.4)):
        request = SETTINGS.changed(experiment="filter", variants=[variant], backends=[backend], fixed={"n": N})
        result = race(request.changed(tune=True, explain=True))
        (point,) = result.timed
        report(f"{variant}, tuned, 50% kept", units.duration(point.timing.value))
        floor(result, point, least)


def others() -> None:
    opponent("add", {"n": N})
    opponent("box-decode", {"boxes": N // 8})
    opponent("reduce", {"rows": N // 1024})


if __name__ == "__main__":
    with scratch_store():
        for part in (simd, scan, tuned, others):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part()

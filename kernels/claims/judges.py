"""How each claim's finding follows from its runs. No finding is written down in advance."""

from dataclasses import dataclass, field
from typing import Literal

from kernels import units
from kernels.analysis import stats
from kernels.analysis.result import Point, Result
from kernels.claims.trials import Results
from kernels.units import Value

Kind = Literal["holds", "does not hold", "depends", "cannot test here"]
# What the claims' loose words are taken to mean.
ABOUT_THE_SAME = 0.25
FAR_SLOWER = 2
PUBLISHED_CALLS = {"one CPU thread": 6.54, "Vulkan": 430.51, "OpenGL": 711.19, "CUDA": 997.95}
CLAIMED_SPEED_UP = 200


@dataclass
class Judgement:
    finding: Kind
    detail: str
    rows: list[dict[str, str]] = field(default_factory=list)


class CannotTest(Exception):
    pass


def _find(result: Result, variant: str, at: Value | None = None, backend: str = "") -> Point:
    for point in result.points:
        wanted = at is None or point.params[result.request.sweep_axis] == at
        if wanted and point.line.variant == variant and point.line.backend.startswith(backend):
            return point
    raise CannotTest(f"The run has no point for {variant}. Test the claims again.")


def _timed(result: Result, variant: str, at: Value | None = None) -> Point:
    point = _find(result, variant, at)
    if not point.latency:
        raise CannotTest(point.reason)
    return point


def _time(point: Point) -> str:
    return units.duration(point.timing.value)


def _verdict(point: Point, other: Point, margin: float) -> stats.Verdict:
    return stats.verdict(Result.ratio(point, other), margin)


def _is(point: Point, other: Point, wanted: stats.Verdict, margin: float) -> bool | None:
    """None where the interval allows both answers."""
    verdict = _verdict(point, other, margin)
    if verdict == "unresolved" and wanted != "tie" and (ratio := Result.ratio(point, other)):
        # Unresolved against the far side of the margin still rules this side out.
        return None if (ratio.inverse() if wanted == "faster" else ratio).high > 1 + margin else False
    return None if verdict == "unresolved" else verdict == wanted


def _over_cases(cases: list[bool | None], depends_on: str, detail: str) -> Judgement:
    if True in cases and False in cases:
        return Judgement("depends", f"It depends on {depends_on}. {detail}")
    if all(case is None for case in cases):
        return Judgement("cannot test here", f"The machine was too noisy to tell. {detail}")
    unsure = " One case was too close to call." * (None in cases)
    return Judgement("holds" if True in cases else "does not hold", detail + unsure)


def view_equals_reshape(results: Results) -> Judgement:
    alone = [_timed(results["views alone"], name, "contiguous") for name in ("view", "reshape")]
    with_cat = [_timed(results["views as published"], name) for name in ("view", "reshape")]
    detail = (
        f"Alone, view takes {_time(alone[0])} and reshape {_time(alone[1])}. As published, with ten tensors and cat, "
        f"they take {_time(with_cat[0])} and {_time(with_cat[1])}, of which the ten views are "
        f"{10 * alone[0].timing.value / with_cat[0].timing.value:.3%}."
    )
    return _over_cases(
        [_is(one, other, "tie", ABOUT_THE_SAME) for one, other in (alone, with_cat)], "what is timed", detail
    )


def reshape_moves_data(results: Results) -> Judgement:
    points = {layout: _timed(results["views alone"], "reshape", layout) for layout in ("contiguous", "permuted")}
    told = [
        f"{'returns a view of' if p.is_view else 'copies'} a {layout} tensor in {_time(p)}"
        for layout, p in points.items()
    ]
    view = _timed(results["views alone"], "view", "contiguous")
    refused = _find(results["views alone"], "view", "permuted").outcome == "unsupported"
    detail = f"reshape {units.joined(told)}." + " view refuses the permuted one." * refused
    return _over_cases([view.is_view and not point.is_view for point in points.values()], "the layout", detail)


def contiguous_view_equals_reshape(results: Results) -> Judgement:
    pairs = {
        layout: [_timed(results["views alone"], name, layout) for name in ("contiguous_view", "reshape")]
        for layout in ("contiguous", "permuted")
    }
    told = [f"{_time(one)} against {_time(other)} on a {layout} tensor" for layout, (one, other) in pairs.items()]
    cases = [_is(one, other, "tie", ABOUT_THE_SAME) for one, other in pairs.values()]
    return _over_cases(cases, "the layout", f"Both give the same values, in {units.joined(told)}.")


def einsum_beats_matmul(results: Results) -> Judgement:
    result = results["einsum and matmul"]
    named = {"Alone": ("einsum", "alone"), "Made contiguous": ("einsum_contiguous", "alone")}
    named["As published, five pairs and cat"] = ("einsum", "five-then-cat")
    pairs = {name: (_timed(result, variant, at), _timed(result, "matmul", at)) for name, (variant, at) in named.items()}
    detail = " ".join(f"{name}: {_time(one)} against {_time(other)}." for name, (one, other) in pairs.items())
    cases = [_is(one, other, "faster", result.request.margin) for one, other in pairs.values()]
    return _over_cases(cases, "what happens to the result next", detail)


def loop_is_far_slower(results: Results) -> Judgement:
    result = results["a loop over t"]
    steps = result.request.sweep[-1]
    loop, *others = (_timed(result, name, steps) for name in ("loop", "einsum", "matmul"))
    detail = f"At t = {steps} the loop takes {_time(loop)}, einsum {_time(others[0])} and matmul {_time(others[1])}."
    cases = [_is(loop, other, "slower", FAR_SLOWER - 1) for other in others]
    return _over_cases(cases, "which of the two you compare it with", f"{detail} Far means {FAR_SLOWER} times or more.")


def _calls_per_second(results: Results) -> list[dict[str, str]]:
    places = {
        "one CPU thread": ("filter on the CPU", "serial", "taichi:cpu"),
        "Vulkan": ("filter on graphics APIs", "atomic", "taichi:vulkan"),
        "OpenGL": ("filter on graphics APIs", "atomic", "taichi:opengl"),
        "CUDA": ("filter on CUDA", "atomic", "taichi:cuda"),
    }
    rows = []
    for name, (trial, variant, backend) in places.items():
        point = _find(results[trial], variant, backend=backend)
        software = " (software renderer, not a GPU)" * results[trial].is_software(point.line.backend)
        here = f"{1 / point.latency.value:,.2f}{software}" if point.latency else f"not run: {point.reason}"
        rows.append({"Calls a second": name, "Published": f"{PUBLISHED_CALLS[name]:.2f}", "Measured here": here})
    return rows


def atomics_are_no_bottleneck(results: Results) -> Judgement:
    rows = _calls_per_second(results)
    serial, cpu_atomic, cpu_scan = (_timed(results["filter on the CPU"], name) for name in ("serial", "atomic", "scan"))
    on_cpu = f"On the CPU, atomic takes {_time(cpu_atomic)}, serial {_time(serial)} and scan {_time(cpu_scan)}."
    try:
        atomic, scan = (_timed(results["filter on CUDA"], name) for name in ("atomic", "scan"))
    except CannotTest as why:
        return Judgement("cannot test here", f"The claim is about CUDA. {why} {on_cpu}", rows)
    speed_up = serial.timing.value / atomic.timing.value
    held_back = _is(atomic, scan, "slower", ABOUT_THE_SAME)
    detail = (
        f"On CUDA, atomic takes {_time(atomic)} and scan, which has no atomics, {_time(scan)}. "
        f"atomic is {units.factor(speed_up)} as fast as serial; half the claimed figure counts as reaching it. {on_cpu}"
    )
    cases = [None if held_back is None else not held_back, speed_up >= CLAIMED_SPEED_UP / 2]
    judgement = _over_cases(cases, "which half of the claim you mean", detail)
    judgement.rows = rows
    return judgement


def atomic_loses_order(results: Results) -> Judgement:
    real = [
        point
        for result in results.values()
        for point in result.points
        if point.line.variant == "atomic" and not result.is_software(point.line.backend)
    ]
    checked = [point for point in real if point.outcome in ("ok", "wrong")]
    if not checked:
        raise CannotTest(real[0].reason if real else "atomic did not run.")
    outcomes = {
        True: "the order survived",
        False: "the values were right and their order was not",
        None: "it was wrong",
    }
    detail = " ".join(f"On {p.line.backend} {outcomes[p.measured.facts.order_kept]}." for p in checked)
    return _over_cases([point.measured.facts.order_kept is False for point in checked], "the backend", detail)


def paddle_lacks_indexing(results: Results) -> Judgement:
    rows, lacks = [], []
    for feature, result in results.items():
        direct, workaround = _find(result, result.request.variants[0]), _timed(result, result.request.variants[1])
        lacks.append(not direct.latency)
        worked = _time(direct) if direct.latency else f"fails: {direct.reason}"
        rows.append(
            {"Feature": feature, "Direct form": worked, "Old way": f"{_time(workaround)} ({workaround.line.variant})"}
        )
    version = next(facts.version for result in results.values() for facts in result.backends.values())
    judgement = _over_cases([*lacks], "the feature", f"{lacks.count(False)} of {len(lacks)} work in Paddle {version}.")
    judgement.rows = rows
    return judgement


def numpy_shares_memory(results: Results) -> Judgement:
    points = [_timed(result, result.request.variants[0], result.request.sweep[-1]) for result in results.values()]
    told = [f"{p.line.variant} {'shares its memory' if p.is_view else 'copies'}, in {_time(p)}" for p in points]
    detail = f"At {units.settings({'n': points[0].params['n']})}, {'; '.join(told)}."
    return _over_cases([point.is_view for point in points], "the direction", detail)


def only_int8_does_not_convert(results: Results) -> Judgement:
    result = results["dtypes to NumPy"]
    _timed(result, "to_numpy", "float32")
    refused = [str(point.params["kind"]) for point in result.points if not point.latency]
    detail = f"{len(result.ok)} of {len(result.points)} dtypes convert{', int8 among them' * ('int8' not in refused)}."
    detail += f" Not converted: {units.joined(refused)}." * bool(refused)
    return Judgement("holds" if refused == ["int8"] else "does not hold", detail)

"""How each claim's finding follows from its runs. No finding is written down in advance."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

from ..analysis import stats
from ..analysis.compare import unpaired_ratio
from ..analysis.point import Point
from ..analysis.result import Result
from ..common import units
from ..common.units import Value
from ..schema.backend import Backend
from .trials import Results

Kind = Literal["holds", "does not hold", "depends", "unresolved", "cannot test here", "not tested"]
FINDINGS: dict[str, str] = {kind: kind.capitalize() for kind in get_args(Kind)} | {"unresolved": "Could not tell"}
# What the claims' loose words are taken to mean.
ABOUT_THE_SAME = 0.25
FAR_SLOWER = 2
PUBLISHED_CALLS = {"one CPU thread": 6.54, "Vulkan": 430.51, "OpenGL": 711.19, "CUDA": 997.95}
CLAIMED_SPEED_UP = 200
_LAYOUTS = ("contiguous", "permuted")


@dataclass
class Judgement:
    finding: Kind
    detail: str
    points: dict[str, Point] = field(default_factory=dict)
    """The evidence, to be charted under these names."""
    rows: list[dict[str, str]] = field(default_factory=list)


class CannotTest(Exception):
    pass


def _find(result: Result, variant: str, at: Value | None = None, backend: str = "") -> Point:
    for point in result.points:
        wanted = at is None or at in (point.params[axis] for axis in result.request.sweep)
        if wanted and point.line.variant == variant and (not backend or Backend(backend).covers(point.line.backend)):
            return point
    raise CannotTest(f"The run has no time for {variant}. Test the claims again.")


def _timed(result: Result, variant: str, at: Value | None = None) -> Point:
    point = _find(result, variant, at)
    if not point.latency:
        raise CannotTest(point.reason)
    return point


def _time(point: Point) -> str:
    return units.duration(point.timing.value)


def _is(point: Point, other: Point, wanted: stats.Verdict, margin: float) -> bool | None:
    """None where the interval allows both answers."""
    ratio = Result.ratio(point, other)
    verdict = stats.verdict(ratio, margin)
    if verdict == "unresolved" and wanted != "tie" and ratio:
        # Unresolved against the far side of the margin still rules this side out.
        return None if (ratio.inverse() if wanted == "faster" else ratio).high > 1 + margin else False
    return None if verdict == "unresolved" else verdict == wanted


def _over_cases(cases: Mapping[str, bool | None], depends_on: str, detail: str, points: dict[str, Point]) -> Judgement:
    answers = set(cases.values())
    if unsure := [name for name, case in cases.items() if case is None]:
        detail += f" Could not tell on this machine: {units.joined(unsure)}."
    if {True, False} <= answers:
        return Judgement("depends", f"It depends on {depends_on}. {detail}", points)
    # An undecided case could go either way, so the others cannot settle the claim.
    return Judgement(
        "holds" if answers == {True} else "does not hold" if answers == {False} else "unresolved", detail, points
    )


def _is_view(point: Point) -> bool | None:
    return None if point.measured.facts.shares_input is None else point.is_view


def _is_refused(point: Point) -> bool | None:
    """Whether the library does not offer it. A crash or a timeout says nothing of that."""
    if point.latency:
        return False
    return True if point.measured.outcome in ("unsupported", "error") else None


def _paired(pairs: dict[str, tuple[Point, Point]]) -> dict[str, Point]:
    return {f"{point.line.variant}, {name}": point for name, pair in pairs.items() for point in pair}


def view_equals_reshape(results: Results) -> Judgement:
    alone, with_cat = results["views alone"], results["views as published"]
    pairs = {
        "alone": (_timed(alone, "view", "contiguous"), _timed(alone, "reshape", "contiguous")),
        "in their loop": (_timed(with_cat, "view"), _timed(with_cat, "reshape")),
    }
    (view, reshape), (loop, _) = pairs.values()
    detail = (
        f"Alone, view takes {_time(view)} and reshape {_time(reshape)}. Their loop, timed here, takes {_time(loop)}, "
        f"of which its ten views are {10 * view.timing.value / loop.timing.value:.3%}. The rest is cat."
    )
    cases = {name: _is(*pair, "tie", ABOUT_THE_SAME) for name, pair in pairs.items()}
    return _over_cases(cases, "what is timed", detail, _paired(pairs))


def reshape_moves_data(results: Results) -> Judgement:
    result = results["views alone"]
    points = {layout: _timed(result, "reshape", layout) for layout in _LAYOUTS}
    told = [
        f"{'returns a view of' if p.is_view else 'copies'} a {name} tensor in {_time(p)}" for name, p in points.items()
    ]
    view, refused = _timed(result, "view", "contiguous"), _find(result, "view", "permuted").outcome == "unsupported"
    detail = f"reshape {units.joined(told)}."
    if refused:
        detail += " view refuses the permuted one."
    cases = {
        layout: None if None in map(_is_view, (view, p)) else view.is_view and not p.is_view
        for layout, p in points.items()
    }
    shown = {"view, contiguous": view} | {f"reshape, {layout}": point for layout, point in points.items()}
    return _over_cases(cases, "the layout", detail, shown)


def contiguous_view_equals_reshape(results: Results) -> Judgement:
    result = results["views alone"]
    pairs = {name: (_timed(result, "contiguous_view", name), _timed(result, "reshape", name)) for name in _LAYOUTS}
    told = [f"{_time(one)} against {_time(other)} on a {layout} tensor" for layout, (one, other) in pairs.items()]
    cases = {layout: _is(*pair, "tie", ABOUT_THE_SAME) for layout, pair in pairs.items()}
    return _over_cases(cases, "the layout", f"Both give the same values, in {units.joined(told)}.", _paired(pairs))


def einsum_beats_matmul(results: Results) -> Judgement:
    alone, with_cat = results["einsum alone"], results["einsum as published"]
    pairs = {
        "alone": (_timed(alone, "einsum"), _timed(alone, "matmul")),
        "made contiguous": (_timed(alone, "einsum_contiguous"), _timed(alone, "matmul")),
        "in their loop": (_timed(with_cat, "einsum"), _timed(with_cat, "matmul")),
    }
    detail = " ".join(
        f"{name.capitalize()}, einsum takes {_time(one)} against {_time(other)}."
        for name, (one, other) in pairs.items()
    )
    if pairs["alone"][0].measured.facts.contiguous is False:
        detail += " Unlike matmul's, its result is not contiguous."
    # Faster is held to the same bar as about the same, so that a draw can be told from noise.
    cases = {name: _is(*pair, "faster", ABOUT_THE_SAME) for name, pair in pairs.items()}
    shown = {f"einsum, {name}": pair[0] for name, pair in pairs.items()} | _paired(
        {n: pairs[n] for n in ("alone", "in their loop")}
    )
    return _over_cases(cases, "what happens to the result next", detail, shown)


def loop_is_far_slower(results: Results) -> Judgement:
    result = results["a loop over t"]
    steps = result.request.sweep["t"][-1]
    points = {name: _timed(result, name, steps) for name in ("loop", "einsum", "matmul")}
    told = units.joined([f"{name} {_time(point)}" for name, point in points.items()])
    cases = {
        f"against {name}": _is(points["loop"], points[name], "slower", FAR_SLOWER - 1) for name in ("einsum", "matmul")
    }
    detail = f"At t = {steps} the times are {told}. Far means {FAR_SLOWER} times or more."
    return _over_cases(cases, "which of the two you compare it with", detail, points)


def _filters(results: Results, *variants: str) -> dict[str, Point]:
    return {result.label(p.line): p for result in results.values() for p in result.timed if p.line.variant in variants}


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
        software = " (software renderer, not a GPU)" if results[trial].is_software(point.line.backend) else ""
        here = f"{1 / point.latency.value:,.2f}{software}" if point.latency else f"not run: {point.reason}"
        rows.append({"Calls a second": name, "Published": f"{PUBLISHED_CALLS[name]:.2f}", "Measured here": here})
    return rows


def atomics_are_no_bottleneck(results: Results) -> Judgement:
    rows, shown = _calls_per_second(results), _filters(results, "serial", "atomic", "scan")
    serial, cpu_atomic, cpu_scan = (_timed(results["filter on the CPU"], name) for name in ("serial", "atomic", "scan"))
    on_cpu = f"On the CPU, atomic takes {_time(cpu_atomic)}, serial {_time(serial)} and scan {_time(cpu_scan)}."
    try:
        atomic, scan = (_timed(results["filter on CUDA"], name) for name in ("atomic", "scan"))
    except CannotTest as why:
        return Judgement("cannot test here", f"The claim is about CUDA. {why} {on_cpu}", shown, rows)
    speed_up = unpaired_ratio(atomic.timing, serial.timing)
    held_back = _is(atomic, scan, "slower", ABOUT_THE_SAME)
    detail = (
        f"On CUDA, atomic takes {_time(atomic)} and scan, which has no atomics, {_time(scan)}. "
        f"atomic is {units.factor(speed_up.value)} as fast as serial; "
        f"half the claimed figure counts as reaching it. {on_cpu}"
    )
    cases = {
        "atomic against scan": None if held_back is None else not held_back,
        "speed-up": None
        if speed_up.low < CLAIMED_SPEED_UP / 2 <= speed_up.high
        else speed_up.low >= CLAIMED_SPEED_UP / 2,
    }
    judgement = _over_cases(cases, "which half of the claim you mean", detail, shown)
    judgement.rows = rows
    return judgement


def atomic_loses_order(results: Results) -> Judgement:
    for result in results.values():
        for line in (line for line in result.lines if line.variant == "atomic"):
            _find(result, line.variant, backend=line.backend)
    real = [
        point
        for result in results.values()
        for point in result.points
        if point.line.variant == "atomic" and not result.is_software(point.line.backend)
    ]
    checked = [point for point in real if point.outcome in ("ok", "approximate", "wrong")]
    if not checked:
        raise CannotTest(real[0].reason if real else "atomic did not run.")
    outcomes = {
        True: "the order survived",
        False: "the values were right and their order was not",
        None: "it was wrong",
    }
    detail = " ".join(f"On {p.line.backend.device_title} {outcomes[p.measured.facts.order_kept]}." for p in checked)
    cases: dict[str, bool | None] = {point.line.backend.device_title: None for point in real if point.has_failed}
    cases |= {point.line.backend.device_title: point.measured.facts.order_kept is False for point in checked}
    return _over_cases(cases, "the device", detail, _filters(results, "atomic", "scan"))


def paddle_lacks_indexing(results: Results) -> Judgement:
    rows, lacks = [], {}
    shown: dict[str, Point] = {}
    for feature, result in results.items():
        direct, workaround = _find(result, result.request.variants[0]), _timed(result, result.request.variants[1])
        lacks[feature] = _is_refused(direct)
        shown |= {f"{feature}, {way}": p for way, p in (("direct", direct), ("old way", workaround)) if p.latency}
        worked = _time(direct) if direct.latency else f"fails: {direct.reason}"
        rows.append(
            {"Feature": feature, "Direct form": worked, "Old way": f"{_time(workaround)} ({workaround.line.variant})"}
        )
    version = next(facts.version for result in results.values() for facts in result.backends.values())
    detail = f"{list(lacks.values()).count(False)} of {len(lacks)} work in Paddle {version}."
    judgement = _over_cases(lacks, "the feature", detail, shown)
    judgement.rows = rows
    return judgement


def numpy_shares_memory(results: Results) -> Judgement:
    points = [_timed(result, result.request.variants[0], result.request.sweep["n"][-1]) for result in results.values()]
    told = [f"{p.line.variant} {'shares its memory' if p.is_view else 'copies'}, in {_time(p)}" for p in points]
    detail = f"At {units.settings({'n': points[0].params['n']})}, {'; '.join(told)}."
    shown = {p.line.variant: p for result in results.values() for p in result.ranked(len(result.cases) - 1)}
    return _over_cases({point.line.variant: _is_view(point) for point in points}, "the direction", detail, shown)


def only_int8_does_not_convert(results: Results) -> Judgement:
    result = results["dtypes to NumPy"]
    _timed(result, "to_numpy", "float32")
    found = {str(kind): _is_refused(_find(result, "to_numpy", kind)) for kind in result.request.sweep["kind"]}
    refused, unsure = ([kind for kind in found if found[kind] is answer] for answer in (True, None))
    among = ", int8 among them" if found["int8"] is False else ""
    detail = f"{len(result.timed)} of {len(result.points)} dtypes convert{among}."
    if refused:
        detail += f" Not converted: {units.joined(refused)}."
    if unsure:
        detail += f" Could not tell on this machine: {units.joined(unsure)}."
    is_refuted = found["int8"] is False or bool(set(refused) - {"int8"})
    finding: Kind = "does not hold" if is_refuted else "unresolved" if unsure else "holds"
    return Judgement(finding, detail, {str(point.params["kind"]): point for point in result.timed})

"""The charts of a model's run: what helps, and where the time goes."""

from collections import Counter, defaultdict

from ..analysis import leaderboard, memory_limit, recipes
from ..analysis.point import Point
from ..analysis.result import Result
from ..common import units
from ..common.messages import AS_WRITTEN, OUTSIDE, runs_backward
from ..common.work import OPTIMIZER
from ..subjects.speedups import YARDSTICK
from . import plotting, text
from .naming import at_case, captions, chart_title
from .plotting import Chart

_MOST_BARS, _MOST_KINDS, _MOST_SEGMENTS = 10, 9, 60
_ROW_PIXELS, _TWO_LINES_PIXELS, _NAME_WIDTHS = 24, 30, (34, 40, 46)
_LOOKS = {
    "same results": {"color": plotting.colour(0), "opacity": 0.55},
    "approximate": {"color": plotting.colour(1), "opacity": 0.55, "pattern": {"shape": "/", "fillmode": "overlay"}},
    "ruled out": {"color": plotting.GUIDE, "opacity": 0.55},
}


def _kind(result: Result, point: Point) -> str:
    exact, approximate, other = _LOOKS
    return other if not recipes.is_admitted(result, point) else approximate if point.is_approximate else exact


def _remark(point: Point) -> str:
    if not point.fits:
        return f", {memory_limit.remark(point)}"
    if point.line.variant == AS_WRITTEN:
        return ""
    if point.doubts or point.check != "passed":
        return ", in doubt" if point.doubts else ", not checked"
    return f", error {units.error(point.measured.error or 0)}" if point.is_approximate else ", exact"


def recommended(result: Result, case: int) -> set[Point]:
    return {recipe.point for recipe in recipes.recipes_at(result, case) if recipe.is_recommended}


def _in_two_lines(labels: dict[Point, str]) -> dict[Point, str]:
    """Wrap the labels at the least width that keeps each to two lines, so that all bars fit the screen."""
    for width in _NAME_WIDTHS:
        names = {point: plotting.wrapped(label, width) for point, label in labels.items()}
        if all(name.count("<br>") < 2 for name in names.values()):
            break
    return names


def ranked(result: Result, case: int) -> Chart:
    """A bar for each of the fastest, and for the model as written."""
    timed = [(point, point.ratio.inverse()) for point in result.ranked(case) if point.ratio]
    chosen = recommended(result, case)
    yardsticks = (AS_WRITTEN, YARDSTICK) if result.candidates else ()
    shown = [
        each
        for place, each in enumerate(timed)
        if place < _MOST_BARS
        or each[0] in chosen
        or each[0].verdict == "baseline"
        or each[0].line.variant in yardsticks
    ]
    names = _in_two_lines({point: "★ " * (point in chosen) + result.short_label(point.line) for point, _ in shown})
    traces = []
    for kind, marker in _LOOKS.items():
        if own := [(point, gain) for point, gain in shown if _kind(result, point) == kind]:
            whiskers = {
                "array": [gain.high - gain.value for _, gain in own],
                "arrayminus": [gain.value - gain.low for _, gain in own],
                "color": plotting.GUIDE,
            }
            bars = {"x": [gain.value for _, gain in own], "y": [names[point] for point, _ in own], "error_x": whiskers}
            told = [units.factor_range(*gain) for _, gain in own]
            look = {"marker": marker, "hoverinfo": "text", "hovertext": told}
            traces.append({"type": "bar", "orientation": "h", **look, **bars})
    notes = []
    for point, gain in shown:
        place = {"xref": "paper", "x": 1, "xanchor": "left", "y": list(names).index(point), "showarrow": False}
        notes.append({"text": f"<b>{units.factor(gain.value)}</b>{_remark(point)}", **place})
    longest = max((gain.value for _, gain in shown), default=1)
    widest = min(1.5 * longest, max((gain.high for _, gain in shown), default=1))
    over = f" over {result.label(result.baseline)}" if result.baseline and result.baseline.variant != AS_WRITTEN else ""
    title = f"speed-up{over}, with its 95% range"
    told = [
        *captions(result, case),
        "★ marks a recommended recipe, which was timed again in a new process." * bool(chosen),
    ]
    told += ["Striped bars change the results a little, by that relative error." * any(p.is_approximate for p in names)]
    told += [leaderboard.behind(result, case).replace("`", "") if result.candidates else ""]
    told += [f"Not shown: {len(timed) - len(shown)} more, behind the first {_MOST_BARS}." * (len(timed) > len(shown))]
    failed = Counter(point.outcome_in_words for point in result.at(case) if result.candidates and not point.latency)
    told += [f"Not ranked: {', '.join(f'{outcome} ({count})' for outcome, count in failed.items())}." * bool(failed)]
    rows = sum(_TWO_LINES_PIXELS if "<br>" in name else _ROW_PIXELS for name in names.values())
    rows = max(rows, len(names) * 16 * max((name.count("<br>") + 1 for name in names.values()), default=1))
    return plotting.chart(
        chart_title(result, title + at_case(result, case)),
        told,
        traces,
        xaxis={
            "title": {"text": "speed-up (higher is faster)", "standoff": 6},
            "range": [0, 1.03 * widest],
            "ticksuffix": "×",
        },
        yaxis={
            "type": "category",
            "categoryarray": list(names.values()),
            "range": [len(names) - 0.5, -0.5],
            "dtick": 1,
        },
        shapes=[
            {
                "type": "line",
                "x0": 1,
                "x1": 1,
                "yref": "paper",
                "y0": 0,
                "y1": 1,
                "line": {"color": plotting.GUIDE, "width": 1},
            }
        ],
        annotations=notes,
        barmode="overlay",
        margin={"r": 50 + 6 * max(map(len, map(_remark, names)), default=0)},
        showlegend=False,
        height=150 + rows,
    )


def layers(result: Result, case: int) -> Chart:
    """A bar for each kind of layer, with a segment for each layer."""
    kinds: dict[str, list[recipes.Share]] = defaultdict(list)
    for each in recipes.layers(result, case):
        kinds[each.layer.kind].append(each)
    order = sorted(kinds, key=lambda kind: -sum(each.share for each in kinds[kind]))
    if others := order[_MOST_KINDS:]:
        order[_MOST_KINDS:] = [f"{len(others)} other kinds"]
        kinds[order[-1]] = [each for kind in others for each in kinds[kind]]
    xs, ys, told, notes = [], list[str](), [], []
    for row, kind in enumerate(order):
        own = kinds[kind]
        name = plotting.wrapped(
            kind if kind in (recipes.REST, OUTSIDE, OPTIMIZER) else f"{kind} × {len({each.layer.name for each in own})}"
        )
        for layer, share in own[:_MOST_SEGMENTS]:
            xs.append(share)
            told.append(text.plotly(f"{layer.name} on {units.shape_list(layer.shapes)}: {share:.1%}"))
        xs.append(sum(share for _, share in own[_MOST_SEGMENTS:]))
        told.append("the smaller ones")
        ys += [name] * (len(xs) - len(ys))
        total, seconds = sum(share for _, share in own), sum(layer.seconds for layer, _ in own)
        backward_s = sum(layer.backward_s for layer, _ in own)
        of_that = f", {units.share(backward_s / seconds)} of it backward" if backward_s else ""
        place = {"xref": "paper", "x": 1, "xanchor": "left", "y": row, "showarrow": False}
        notes.append({"text": f"<b>{units.share(total)}</b>, {units.duration(seconds)}{of_that}", **place})
    marker = {"color": plotting.colour(0), "line": {"color": "rgba(255,255,255,0.7)", "width": 0.6}}
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": xs,
        "y": ys,
        "marker": marker,
        "hoverinfo": "text",
        "hovertext": told,
    }
    is_split = any(layer.backward_s for own in kinds.values() for layer, _ in own)
    beyond = ", the loss and autograd's own work" if is_split else ", and the backward pass"
    rest = "the model's own code between its layers" + beyond * runs_backward(result.cases[case])
    return plotting.chart(
        chart_title(result, f"where the time goes, as written{at_case(result, case)}"),
        [
            *captions(result, case),
            f"A segment is one layer's own time, without the layers inside it. The rest is {rest}.",
        ],
        [bars],
        xaxis={"title": {"text": "share of one call", "standoff": 6}, "tickformat": ".0%"},
        yaxis={"type": "category", "range": [len(order) - 0.5, -0.5], "dtick": 1},
        annotations=notes,
        barmode="stack",
        showlegend=False,
        margin={"r": 125 + 110 * is_split},
        height=160 + _TWO_LINES_PIXELS * len(order),
    )

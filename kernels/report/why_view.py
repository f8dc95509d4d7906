"""The Why view: one chart of before and after, and the words and tables around it."""

from typing import Any

from ..analysis import compiler_stops, gains, recipes
from ..analysis.before_after import Kinds, Pair, Split, pairs
from ..analysis.result import Result
from ..common import units, work
from ..common.findings import CompilerStop
from . import plotting, text
from .naming import at_case, captions, chart_title
from .plotting import Chart, Trace
from .tables import Row, without_empty_columns

NAME = "Why"
_ROW_PIXELS, _NAME_WIDTH, _LEAST_SHARE = 34, 28, 0.003
_STOPS_IN_BRIEF = 2
# Before is pale, so that a print in grey tells the two apart.
_LOOKS: list[Trace] = [{"marker": {"color": plotting.GUIDE}, "opacity": 0.5}, {"marker": {"color": plotting.colour(0)}}]
_LAYERS = {
    work.PRODUCTS: "linear",
    work.CONVOLUTIONS: "convolution",
    work.NORMALISATION: "normalisation",
    work.ATTENTION: "attention",
}


def chosen(result: Result, case: int, label: str = "") -> Pair | None:
    """The pair whose second line has this label, or else the first."""
    found = pairs(result, case)
    return next((pair for pair in found if result.label(pair.last.point.line) == label), next(iter(found), None))


def _rows(pair: Pair) -> dict[str, Kinds]:
    """By their names. Those that take next to no time are left out."""
    sides = pair.before, pair.last
    shown = (kinds for kinds in pair.groups if any(side.time(*kinds) >= _LEAST_SHARE * side.seconds for side in sides))
    return {units.joined(list(kinds)): kinds for kinds in shown}


def _signed(seconds: float) -> str:
    return f"{'+' if seconds > 0 else '-'}{units.duration(abs(seconds))}"


def _operator(name: str, kind: str) -> str:
    return f"{kind}, {name}" if name and kind == work.BETWEEN else name or kind


def _hover(split: Split, kinds: Kinds) -> str:
    longest = split.by_name(*kinds).most_common(4)
    return "<br>".join(text.plotly(f"{_operator(name, kinds[0])}: {units.duration(each)}") for name, each in longest)


def _time(split: Split, kinds: Kinds) -> str:
    return units.duration(split.time(*kinds)) if split.of(*kinds) else "none"


def chart(result: Result, case: int, label: str = "") -> Chart:
    pair = chosen(result, case, label)
    title = chart_title(result, f"where the time of a call goes{at_case(result, case)}")
    if not pair:
        return plotting.chart(
            title, ["Nothing was profiled here."], [], xaxis={"visible": False}, yaxis={"visible": False}
        )
    rows, sides = _rows(pair), [pair.before, *filter(None, [pair.after])]
    names = [plotting.wrapped(name, _NAME_WIDTH) for name in rows]
    longest = max(side.time(*kinds) for side in sides for kinds in rows.values())
    unit, scale = next(((unit, n) for unit, n in {"s": 1, "ms": 1e3}.items() if longest * n >= 1), ("µs", 1e6))
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": plotting.wrapped(f"{result.label(side.point.line)}: {units.duration(side.seconds)}", 44),
            "x": [side.time(*kinds) * scale for kinds in rows.values()],
            "y": names,
            **look,
            "hoverinfo": "text",
            "hovertext": [_hover(side, kinds) for kinds in rows.values()],
        }
        for side, look in zip(sides, _LOOKS, strict=False)
    ]
    notes = []
    for row, kinds in enumerate(rows.values()):
        times = " → ".join(_time(side, kinds) for side in sides)
        notes.append({"text": times, "xref": "paper", "x": 1, "xanchor": "left", "y": row, "showarrow": False})
    steps = [f"{result.label(side.point.line)}: {gains.phases(side)}." for side in sides if side.phases]
    return plotting.chart(
        title,
        [*captions(result, case), " ".join(steps), "The shares are from a profile, and the totals from the timing."],
        traces,
        xaxis={"title": {"text": f"{unit} in one call (shorter is faster)", "standoff": 6}, "rangemode": "tozero"},
        yaxis={"type": "category", "categoryarray": names, "range": [len(rows) - 0.5, -0.5], "dtick": 1},
        annotations=notes,
        barmode="group",
        margin={"r": 65 * len(sides)},
        legend={"orientation": "h", "x": 0, "y": 0, "yref": "container", "yanchor": "bottom"},
        height=190 + _ROW_PIXELS * len(rows),
    )


def times(result: Result, pair: Pair) -> list[Row]:
    """The chart's figures, for a reader who has no chart."""
    sides = [pair.before, *filter(None, [pair.after])]
    return [
        {"Kind of work": name}
        | {result.label(side.point.line): _time(side, kinds) for side in sides}
        | ({"Change": _signed(pair.after.time(*kinds) - pair.before.time(*kinds))} if pair.after else {})
        for name, kinds in _rows(pair).items()
    ]


def operators(pair: Pair) -> list[Row]:
    return [
        {
            "Operators that changed most": _operator(name, kind),
            "Kind": kind,
            "Before": units.duration(before_s) if before_s else "",
            "After": units.duration(after_s) if after_s else "",
            "Change": _signed(after_s - before_s),
        }
        for name, kind, before_s, after_s in (pair.differences if pair.after else ())
    ]


def touched(result: Result, pair: Pair) -> list[str]:
    told = []
    for step, reach in recipes.touched(result, pair.last.point).items():
        noun = f"{' or '.join(_LAYERS.get(kind, kind) for kind in reach.kinds)} layer".strip()
        what = f"{reach.layers} of {units.counted(reach.of, noun)}"
        share = "" if reach.share is None else f", {units.share(reach.share)} of the time"
        told.append(
            f"{units.quoted(step)} changed {'the optimizer' if work.OPTIMIZER in reach.kinds else what}{share}."
        )
    return told


def _place(stop: CompilerStop) -> str:
    return f"{stop.kind.capitalize()} at {stop.file}, line {stop.line}"


def stops(result: Result, case: int | None = None) -> list[Row]:
    rows = [
        {
            "What stops the compiler": _place(stop),
            "Code": units.quoted(stop.code) if stop.code else "",
            "Cause": stop.reason + f" It is met inside {stop.inside}." * bool(stop.inside),
            "Remedy": stop.remedy,
            "In": "; ".join(variants),
        }
        for stop, variants in compiler_stops.stops(result, case)
    ]
    return without_empty_columns(rows)


def about_the_compiler(result: Result, case: int) -> str:
    return "Nothing breaks the graph for `torch.compile`." * compiler_stops.compiled_whole(result, case)


def stops_in_brief(result: Result, case: int) -> list[str]:
    found = [each.stop for each in compiler_stops.stops(result, case)]
    told = [f"{_place(stop)}: {stop.reason.partition('. ')[0].rstrip('.')}." for stop in found[:_STOPS_IN_BRIEF]]
    rest = f"The table below has {len(found[_STOPS_IN_BRIEF:])} more, and the remedies." * bool(found[_STOPS_IN_BRIEF:])
    return list(filter(None, [about_the_compiler(result, case), *told, rest]))


def parts(result: Result, case: int) -> list[str | list[Row]]:
    """The whole view as paragraphs and tables, for a terminal or a report."""
    found: list[str | list[Row]] = []
    for pair in pairs(result, case)[: None if result.request.model else 1]:
        steps = [f"{result.name(side.point.line)} spends: {gains.phases(side)}." for side in [pair.last] if side.phases]
        found += [gains.gain(result, pair), times(result, pair), operators(pair), gains.distortion(result, pair)]
        found.append(" ".join([*steps, *touched(result, pair), gains.what_is_left(result, pair)]))
    return list(filter(None, [*found, about_the_compiler(result, case), stops(result, case)]))


def _line(result: Result, split: Split) -> dict[str, Any]:
    line = split.point.line
    return {
        "variant": line.variant,
        "label": result.label(line),
        "seconds": split.seconds,
        "profiled_s": split.profiled_s,
        "phases": split.phases,
    }


def as_json(result: Result) -> list[dict[str, Any]]:
    return [
        {
            "params": result.cases[case],
            "before": _line(result, pair.before),
            "after": pair.after and _line(result, pair.after),
            "text": gains.gain(result, pair),
            "kinds": [
                {"kind": kind, "before_s": pair.before.time(kind), "after_s": pair.after and pair.after.time(kind)}
                for kind in pair.kinds
            ],
            "operators": [each._asdict() for each in pair.differences if pair.after],
            "left": gains.left(result, pair)._asdict() | {"text": gains.what_is_left(result, pair)},
        }
        for case in result.measured_cases
        for pair in pairs(result, case)
    ]

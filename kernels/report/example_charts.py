"""The charts of a model on the user's own data: speed-up by the size of an example, and speed against score."""

from ..analysis import examples, recipes
from ..analysis.point import Point
from ..analysis.result import Result
from ..common import units
from . import plotting, text
from .model_charts import recommended
from .naming import at_case, captions, chart_title
from .plotting import Chart, Scale

_MOST_LINES = 4
_SPEED_UP = Scale("speed-up (higher is faster)", plotting.times)


def on_all_examples(result: Result, case: int) -> list[Point]:
    """The lines that were timed on every example, where those differ in size. The recipes come first."""
    base = recipes.as_written(result, case)
    record = base and result.examples.get(base.measured.case)
    if not (base and base.latency and record and len({each.size for each in record.items}) > 1):
        return []
    rivals = [point for point in result.ranked(case) if point is not base and point.line.backend == base.line.backend]
    chosen = [recipe.point for recipe in recipes.recipes_at(result, case)]
    whole = (point for point in [*chosen, *rivals] if examples.count(point.measured) == len(record.items))
    return list(dict.fromkeys(whole))[:_MOST_LINES]


def by_size(result: Result, case: int) -> Chart:
    base, traces, ends, sizes = recipes.as_written(result, case), [], [1.0], set[int]()
    for slot, point in enumerate(on_all_examples(result, case)):
        assert base
        found = [(example, ratio.inverse()) for example, ratio in recipes.by_example(result, point, base) if example]
        found.sort(key=lambda each: each[0].size)
        gains, look = [gain for _, gain in found], plotting.look(slot, result.label(point.line))
        told = [text.plotly(f"{example.shapes}: {units.factor_range(*gain)}") for example, gain in found]
        whiskers = {"array": [y.high - y.value for y in gains], "arrayminus": [y.value - y.low for y in gains]}
        dots = {"x": [max(1, example.size) for example, _ in found], "y": [gain.value for gain in gains]}
        bars = whiskers | {"color": look["marker"]["color"], "thickness": 1, "width": 0}
        traces.append(
            {
                "type": "scatter",
                "mode": "markers",
                **look,
                **dots,
                "error_y": bars,
                "hoverinfo": "text",
                "hovertext": told,
            }
        )
        ends += [gain.value for gain in gains]
        sizes |= {max(1, example.size) for example, _ in found}
    about = "Each dot is one example, with its 95% range. Below the line, the model as written is faster."
    return plotting.chart(
        chart_title(result, f"speed-up by the size of the example{at_case(result, case)}"),
        [*captions(result, case), about if traces else "No final has gone through all the examples here."],
        traces,
        xaxis=plotting.size_axis("values in the example's tensors", sorted(sizes) or [1], most_ticks=7),
        yaxis=plotting.log_axis(_SPEED_UP, ends),
        shapes=[plotting.guide(1)],
    )


def scored(result: Result, case: int) -> list[Point]:
    return [point for point in result.ranked(case) if point.ratio and point.measured.score is not None]


def against_score(result: Result, case: int) -> Chart:
    base, allowed, traces, gains = recipes.as_written(result, case), result.request.max_score_drop, [], [1.0]
    written = base.measured.score if base else None
    chosen = recommended(result, case)
    for slot, point in enumerate(scored(result, case)):
        assert point.ratio
        gain, score = point.ratio.inverse(), point.measured.score or 0
        name = "★ " * (point in chosen) + result.label(point.line)
        look = plotting.look(slot, f"{name}: {units.factor(gain.value)}, {units.score(score, written or 0)}")
        whiskers = {"array": [gain.high - gain.value], "arrayminus": [gain.value - gain.low], "thickness": 1}
        dot = {"x": [gain.value], "y": [score], "error_x": whiskers | {"color": look["marker"]["color"]}}
        told = text.plotly(f"{name}: {units.factor_range(*gain)}, score {score:.6g}")
        marker = look["marker"] | {"size": 13}
        traces.append(
            {
                "type": "scatter",
                "mode": "markers",
                **look,
                **dot,
                "marker": marker,
                "hoverinfo": "text",
                "hovertext": told,
            }
        )
        gains += list(gain)
    lines, about = [] if written is None else [plotting.guide(written)], "The line is the model's own score."
    if written is not None and allowed:
        lines.append(
            plotting.guide(written - allowed) | {"line": {"color": plotting.GUIDE, "width": 1, "dash": "dash"}}
        )
        about += " The dashed one is the lowest that is admitted."
    return plotting.chart(
        chart_title(result, f"score against speed{at_case(result, case)}"),
        [*captions(result, case), about + " ★ marks a recommended recipe." * bool(chosen)],
        traces,
        xaxis=plotting.log_axis(_SPEED_UP, gains),
        yaxis={"title": {"text": "your score (higher is better)", "standoff": 8}, "zeroline": False},
        shapes=lines,
    )

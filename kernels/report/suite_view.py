"""A suite as charts, tables, JSON and exports."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from ..analysis import suite as analysis
from ..common import units
from ..common.errors import unknown
from ..schema.suite import Problem, Suite, Verdict
from ..storage.sharing import anonymous
from . import plotting, text
from .exports import markdown_table
from .plotting import Chart
from .tables import Row, without_empty_columns

THRESHOLDS = (0, 1, 2)
FORMATS = {"csv": ("CSV", "csv", "text/csv"), "markdown": ("Markdown", "md", "text/markdown")}
_IN_A_TABLE = (0, 0.5, 1, 1.5, 2)
_MEANING = (
    "fast_p is the share of judged problems with a right candidate that is surely p times as fast as the model, "
    "by the low end of its speed-up's 95% range."
)
_LEAST_END, _MOST_END, _ROW_PIXELS = 2.5, 8, 26


def _problem_json(problem: Problem) -> dict[str, Any]:
    verdict = problem.verdict or Verdict(why_not_judged="It has not been judged yet.")
    return (
        problem.model_dump(include={"name", "run", "candidates"})
        | verdict.model_dump(exclude={"why_not_judged", "was_cut_short"})
        | {"judged": problem.is_judged, "reason": verdict.why_not_judged or None}
    )


def as_json(suite: Suite) -> dict[str, Any]:
    verdicts = analysis.judged(suite.problems)
    return {
        "suite": suite.id,
        "title": suite.title,
        "status": suite.state.status,
        "message": suite.state.message,
        "headline": analysis.headline(suite),
        "fast_p": {str(threshold): analysis.fast_p(verdicts, threshold) for threshold in THRESHOLDS},
        "rejections": dict(analysis.rejections(suite).most_common()),
        "problems": list(map(_problem_json, suite.problems)),
        "without_a_candidate": [problem.name for problem in suite.problems if not problem.candidates],
        "without_a_problem": suite.without_a_problem,
    }


def _compared(suites: Sequence[Suite]) -> list[list[Verdict]]:
    return list(analysis.in_common(*suites)) if suites[1:] else [analysis.judged(suites[0].problems)]


def scores(suites: Sequence[Suite]) -> list[Row]:
    return [
        {"Suite": suite.title, "Problems": str(len(verdicts))}
        | {f"fast_{p:g}": f"{analysis.fast_p(verdicts, p) or 0:.0%}" for p in _IN_A_TABLE}
        for suite, verdicts in zip(suites, _compared(suites), strict=True)
        if verdicts
    ]


def _remark(verdict: Verdict | None) -> str:
    if not verdict:
        return "Not judged yet."
    rejected = ", ".join(f"{reason} ({count})" for reason, count in verdict.rejections.items())
    return f"Not judged. {verdict.why_not_judged}" if verdict.why_not_judged else rejected


def row(problem: Problem) -> Row:
    verdict = problem.verdict
    has_speed = verdict and verdict.speed_up and verdict.sure_speed_up
    return {
        "Problem": problem.name,
        "Right": f"{verdict.right} of {problem.candidates}" if verdict and problem.is_judged else "",
        "Best": (verdict.best or "") if verdict else "",
        "Speed-up": units.factor(verdict.speed_up or 0) if verdict and has_speed else "",
        "Surely at least": units.factor(verdict.sure_speed_up or 0) if verdict and has_speed else "",
        "Rejected, or why not judged": _remark(verdict),
        "Warning": verdict.warning if verdict else "",
    }


def problems(suite: Suite) -> list[Row]:
    return without_empty_columns(list(map(row, suite.problems)))


def strays(suite: Suite) -> str:
    names = suite.without_a_problem
    return f"{units.counted(len(names), 'candidate')} matched no problem: {', '.join(names)}." if names else ""


def set_up(suite: Suite) -> str:
    machines = dict.fromkeys(each.machine for each in analysis.judged(suite.problems) if each.machine)
    settings = (
        f"{name} = {', '.join(each) if isinstance(each, list) else each}" for name, each in suite.asked.settings.items()
    )
    return " · ".join([*machines, *suite.asked.sets, *settings])


def _captions(suites: Sequence[Suite]) -> list[str]:
    return list(dict.fromkeys(map(set_up, suites)))


def curve(suites: Sequence[Suite]) -> Chart:
    """fast_p against p. It steps down at each problem's sure speed-up."""
    compared, traces = _compared(suites), []
    sure = sorted({each.sure_speed_up or 0 for verdicts in compared for each in verdicts})
    end = min(_MOST_END, max([_LEAST_END, *(1.1 * each for each in sure)]))
    for slot, (suite, verdicts) in enumerate(zip(suites, compared, strict=True)):
        xs = sorted({0, 1, end, *(each for each in sure if each < end)})
        ys = [analysis.fast_p(verdicts, p) or 0 for p in xs]
        look = plotting.look(slot, suite.title)
        hover = [text.plotly(f"{suite.title}: {share:.0%} beyond {p:.2f}×") for p, share in zip(xs, ys, strict=True)]
        steps = {"mode": "lines", "line": look["line"] | {"shape": "hv"}, "hoverinfo": "text", "hovertext": hover}
        traces.append({"type": "scatter", **look, "x": xs, "y": ys, **steps})
    as_fast = {"type": "line", "x0": 1, "x1": 1, "yref": "paper", "y0": 0, "y1": 1}
    p_axis = {"title": {"text": "p: speed-up over the model", "standoff": 6}, "range": [0, end], "ticksuffix": "×"}
    return plotting.chart(
        f"fast_p over {units.counted(len(compared[0]), 'judged problem')}",
        [_MEANING, *_captions(suites)],
        traces,
        xaxis=p_axis | {"ticklabelstandoff": 8},
        yaxis={"title": {"text": "fast_p (higher is better)"}, "range": [0, 1.03], "tickformat": ".0%"},
        shapes=[as_fast | {"line": {"color": plotting.GUIDE, "width": 1}}],
        showlegend=bool(suites[1:]),
    )


def reasons(suites: Sequence[Suite]) -> Chart | None:
    """None if no candidate was rejected."""
    counts = list(map(analysis.rejections, suites))
    names = [name for name, _ in sum(counts[1:], counts[0]).most_common()]
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": plotting.wrapped(suite.title),
            "x": [own[name] for name in names],
            "y": list(map(text.plotly, names)),
            "marker": {"color": plotting.colour(slot)},
        }
        for slot, (suite, own) in enumerate(zip(suites, counts, strict=True))
    ]
    totals = (sum(each.candidates for each in suite.problems if each.is_judged) for suite in suites)
    told = "; ".join(
        f"{s.title}: {own.total()} of {n} rejected" for s, own, n in zip(suites, counts, totals, strict=True)
    )
    most = max((count for own in counts for count in own.values()), default=1)
    chart = plotting.chart(
        "Why candidates were rejected",
        [told],
        traces,
        xaxis={"title": {"text": "candidates", "standoff": 6}, "rangemode": "tozero", "dtick": -(-most // 5)},
        yaxis={"type": "category", "range": [max(len(names), 4) - 0.5, -0.5], "dtick": 1},
        barmode="group",
        showlegend=bool(suites[1:]),
        height=150 + _ROW_PIXELS * len(suites) * len(names),
    )
    return chart if names else None


def _csv(suite: Suite) -> str:
    rows = list(map(_problem_json, suite.problems))
    file = io.StringIO()
    writer = csv.DictWriter(file, list(rows[0]) if rows else [])
    writer.writeheader()
    for each in rows:
        each["rejections"] = "; ".join(f"{reason}: {count}" for reason, count in each["rejections"].items())
        writer.writerow({name: text.spreadsheet(cell) for name, cell in each.items()})
    return file.getvalue()


def _markdown(suite: Suite) -> str:
    rejected = [{"Rejected": name, "Candidates": str(n)} for name, n in analysis.rejections(suite).most_common()]
    parts = [
        f"### {text.markdown(suite.title)}",
        f"**{text.markdown(analysis.headline(suite))}**",
        markdown_table(scores([suite])),
        text.markdown(f"{_MEANING} {set_up(suite)}"),
        markdown_table(rejected),
        markdown_table(problems(suite)),
        text.markdown(strays(suite)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def export(suite: Suite, format_name: str) -> bytes:
    if format_name not in FORMATS:
        raise unknown("format for a suite", format_name, FORMATS)
    suite = suite.model_copy(deep=True)
    for verdict in filter(None, (problem.verdict for problem in suite.problems)):
        verdict.why_not_judged = anonymous(verdict.why_not_judged)
    return (_csv if format_name == "csv" else _markdown)(suite).encode()

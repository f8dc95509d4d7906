"""Who wins where, by how much, and where the lead changes: the run in a sentence."""

import itertools
import math

from ..model import units
from ..model.cases import CASE, is_ordered
from ..model.units import Value
from .means import mean_speed_ups
from .result import Result
from .standing import Standing, standing

_MOST_NAMED = 3


def _spans(result: Result, axis: str, chosen: set[Value]) -> str:
    values, spans = result.grid.axes[axis], []
    if axis == CASE and result.grid.by_name:
        return units.joined([result.grid.setting(axis, value) for value in values if value in chosen])
    for is_chosen, group in itertools.groupby(values, chosen.__contains__):
        if is_chosen:
            shown = list(map(units.axis_value, group))
            spans += [f"{shown[0]} to {shown[-1]}"] if len(shown) > 2 and is_ordered(values) else shown
    return f"{axis} = {units.joined(spans)}"


def where(result: Result, cases: list[int]) -> str:
    """These cases in words: by their values if they form a block of the grid, and else by their number."""
    axes = result.grid.axes
    chosen = {axis: {result.cases[case][axis] for case in cases} for axis in axes}
    if len(axes) < 2:
        return "".join(f"at {_spans(result, axis, values)}" for axis, values in chosen.items())
    if len(cases) == len(result.cases):
        return f"in all {len(cases)} cases"
    if math.prod(map(len, chosen.values())) != len(cases):
        return f"in {len(cases)} of {len(result.cases)} cases"
    partly = [_spans(result, axis, values) for axis, values in chosen.items() if len(values) < len(axes[axis])]
    return f"at {' with '.join(partly)}"


def _from_to(shown: list[str]) -> str:
    return " to ".join(dict.fromkeys(shown))


def _clause(result: Result, group: list[Standing], is_first: bool) -> str:
    front = sorted({line for each in group for line in each.front}, key=result.lines.index)
    names, kind = units.joined([result.name(line) for line in front]), group[0].kind
    place = f" {where(result, [each.case for each in group])}".rstrip()
    leads = [min((lead for line, lead in each.beaten.items() if line not in front), default=0) for each in group]
    by = _from_to([units.factor(min(leads)), units.factor(max(leads))])
    if kind == "win":
        return f"{names} is fastest{place}, by {by}{' over the runner-up' if is_first else ''}"
    # The margin over the rest is the news only where the same few lead throughout most of the run.
    mostly_ahead = all(leads) and 2 * len(group) > len(result.measured_cases)
    ahead = f", the best of them {by} ahead of the rest" if mostly_ahead else ""
    if kind == "tie":
        return f"{names} tie{place}{ahead}"
    if kind == "unresolved":
        between = f" between {names}" if ahead or len(front) < 3 else ""
        return f"{'The' if is_first else 'the'} lead is unresolved{between}{place}{ahead}"
    times = [result.ranked(each.case)[0].timing.value for each in group]
    return f"{names} ran alone{place}, in {_from_to([units.duration(min(times)), units.duration(max(times))])}"


def _lead_changes(result: Result, standings: list[Standing]) -> list[str]:
    """Along one numeric axis. On a grid the map shows them."""
    values, *others = list(result.grid.axes.values()) or [[]]
    if others or not is_ordered(values):
        return []
    wins = [each for each in standings if each.kind == "win"]
    timed = {(point.line, point.case) for point in result.ok}
    return [
        f"between {units.axis_value(values[before.case])} and {units.axis_value(values[after.case])}"
        for before, after in itertools.pairwise(wins)
        # A leader that stopped running was not overtaken.
        if before.front != after.front and (before.front[0], after.case) in timed
    ]


def _on_average(result: Result) -> str:
    means = [mean for mean in mean_speed_ups(result) if not mean.within and mean.cases > 1][:_MOST_NAMED]
    if not means or not result.baseline:
        return ""
    speeds = units.joined([f"{result.name(mean.line)} has {units.factor_range(*mean.speed_up)}" for mean in means])
    return f"By the geometric mean of {means[0].cases} cases, {speeds} the speed of {result.name(result.baseline)}"


def finding(result: Result) -> str:
    standings = [each for case in result.measured_cases if (each := standing(result, case))]
    groups: dict[object, list[Standing]] = {}
    for each in standings:
        groups.setdefault((each.kind, each.kind != "unresolved" and each.front), []).append(each)
    ordered = sorted(groups.values(), key=lambda group: group[0].kind != "win")
    clauses = [_clause(result, group, position == 0) for position, group in enumerate(ordered)]
    if changes := _lead_changes(result, standings):
        clauses.append(f"the lead changes {units.joined(changes)}")
    nothing = "No point has been measured yet" if result.run.state.active else "Nothing was timed"
    sentences = ["; ".join(clauses) or nothing, _on_average(result)]
    if wrong := list(dict.fromkeys(result.name(point.line) for point in result.points if point.outcome == "wrong")):
        sentences.append(f"{units.joined(wrong)} gave a wrong result")
    if reusing := list(dict.fromkeys(result.name(p.line) for p in result.ok if p.measured.facts.reuses_answer)):
        returns = "returns an answer" if len(reusing) == 1 else "return answers"
        sentences.insert(
            1,
            f"But doubt that: {units.joined(reusing)} {returns} computed before the timed call, in a setup or a cache",
        )
    # Where every result is exact, the code only copies and the check has nothing more to find.
    if weak := next(
        (p.measured.facts.passing_input for p in result.ok if p.measured.facts.passing_input and p.measured.error), None
    ):
        sentences.append(f"The check is weak, since {weak} unchanged would pass it, so read the errors")
    text = ". ".join(filter(None, sentences))
    return f"{text} ({remark})." if (remark := result.check_remark()) else f"{text}."

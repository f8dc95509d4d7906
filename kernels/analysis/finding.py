"""Who wins where, by how much, and where the lead changes: the whole answer, of which the headline is a part."""

from ..model import units
from ..request import Line
from . import versions
from .cautions import warnings
from .crossovers import crossovers
from .growth import memory_growth
from .means import mean_speed_ups
from .places import where
from .result import Result
from .standing import Standing, approximations_ahead, standings

_MOST_NAMED = 3


def _from_to(shown: list[str]) -> str:
    return " to ".join(dict.fromkeys(shown))


def grouped(leads: list[Standing]) -> list[list[Standing]]:
    """Cases with the same outcome and the same lines in front, the wins first."""
    groups: dict[object, list[Standing]] = {}
    for each in leads:
        groups.setdefault((each.kind, each.front), []).append(each)
    return sorted(groups.values(), key=lambda group: group[0].kind != "win")


def _clause(result: Result, group: list[Standing], is_first: bool) -> str:
    names, kind = units.joined([result.name(line) for line in group[0].front]), group[0].kind
    place = f" {where(result, [each.case for each in group])}".rstrip()
    leads = [min(each.beaten.values(), default=0) for each in group]
    by = _from_to([units.factor(min(leads)), units.factor(max(leads))])
    if kind == "win":
        return f"{names} is fastest{place}, by {by}{' over the runner-up' if is_first else ''}"
    ahead = f", the best of them {by} ahead of the rest" if all(leads) else ""
    if kind == "tie":
        return f"{names} tie{place}{ahead}"
    if kind == "unresolved":
        opening = f"{'The' if is_first else 'the'} lead is unresolved"
        is_one_front = len({each.front for each in group}) == 1
        return f"{opening} between {names}{place}{ahead}" if is_one_front else f"{opening}{place}"
    times = [result.contenders(each.case)[0].timing.value for each in group]
    is_exact = any(point.is_approximate for each in group for point in result.at(each.case))
    taken = _from_to([units.duration(min(times)), units.duration(max(times))])
    return f"{names} {'alone is exact' if is_exact else 'ran alone'}{place}, in {taken}"


def _clauses(result: Result) -> list[str]:
    leads = standings(result)
    groups = grouped(leads)
    if sum(group[0].kind == "unresolved" for group in groups) > _MOST_NAMED:
        groups = [group for group in groups if group[0].kind != "unresolved"]
        groups.append([each for each in leads if each.kind == "unresolved"])
    clauses = [_clause(result, group, position == 0) for position, group in enumerate(groups)]
    ends = ((result.cases[each.low][each.axis], result.cases[each.high][each.axis]) for each in crossovers(result))
    if changes := [f"between {units.axis_value(low)} and {units.axis_value(high)}" for low, high in ends]:
        clauses.append(f"the lead changes {units.joined(changes)}")
    return clauses


def _marked(result: Result, line: Line) -> str:
    return result.name(line) + (", which is approximate," if line in result.approximate_lines else "")


def _approximations(result: Result) -> str:
    ahead, told = approximations_ahead(result), []
    for line in (line for line in result.lines if line in result.approximate_lines):
        leads = [lead for point, lead in ahead.items() if point.line == line]
        by = leads and _from_to([units.factor(min(leads)), units.factor(max(leads))])
        place = where(result, [point.case for point in ahead if point.line == line]) if leads else ""
        told.append(
            f"{result.name(line)} is approximate"
            + (f", and {by} faster than any exact line {place}".rstrip() if by else "")
        )
    return "; ".join(told)


def _on_average(result: Result) -> str:
    means = [mean for mean in mean_speed_ups(result) if not mean.within and mean.cases > 1][:_MOST_NAMED]
    if not means or not result.baseline:
        return ""
    speeds = units.joined([f"{_marked(result, mean.line)} has {units.factor_range(*mean.speed_up)}" for mean in means])
    return f"By the geometric mean of {means[0].cases} cases, {speeds} the speed of {result.baseline_name()}"


def finding(result: Result) -> str:
    nothing = "No point has been measured yet" if result.run.state.active else "Nothing was timed"
    nothing = "No exact result was timed" if result.timed else nothing
    sentences = [
        "; ".join(_clauses(result)) or nothing,
        _approximations(result),
        _on_average(result),
        memory_growth(result).rstrip("."),
    ]
    sentences[:0] = [answer.rstrip(".") for answer in versions.answers(result)[:1]]
    if wrong := list(dict.fromkeys(result.name(point.line) for point in result.points if point.outcome == "wrong")):
        sentences.append(f"{units.joined(wrong)} gave a wrong result")
    if failed := list(dict.fromkeys(result.name(point.line) for point in result.points if point.has_failed)):
        sentences.append(f"{units.joined(failed)} failed to run")
    if reusing := list(dict.fromkeys(result.name(p.line) for p in result.timed if p.measured.facts.reuses_answer)):
        returns = "returns an answer" if len(reusing) == 1 else "return answers"
        sentences.insert(
            1,
            f"But doubt that: {units.joined(reusing)} {returns} computed before the timed call, in a setup or a cache",
        )
    sentences += [
        f"Doubt: {each.named_gist}" for each in warnings(result) if each.named_gist and each.kind != "reused_answer"
    ]
    # Where every result is exact, the code only copies and the check has nothing more to find.
    if weak := next(
        (p.measured.facts.passing_input for p in result.timed if p.measured.facts.passing_input and p.measured.error),
        None,
    ):
        sentences.append(f"The check is weak, since {weak} unchanged would pass it, so read the errors")
    text = ". ".join(filter(None, sentences))
    return f"{text} ({remark})." if (remark := result.check_remark()) else f"{text}."

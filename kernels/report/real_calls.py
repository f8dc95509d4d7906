"""A model's own call in words and rows: its rates, its texts, and the time outside its modules."""

from ..analysis import rates, recipes
from ..analysis.point import Point
from ..analysis.result import Result
from ..common import units
from .naming import at_case


def _per_second(rate: rates.Rate) -> str:
    return f"{rate.per_second:,.0f}" if rate.per_second >= 100 else f"{rate.per_second:.3g}"


def cells(result: Result, point: Point) -> dict[str, str]:
    """For a table of timings. Empty unless its tokens or samples were counted."""
    unit, rate, facts = rates.of_the_model(result, point.case).unit, rates.rate(result, point), point.measured.call
    first_token = units.duration(facts.first_token_s) if facts and facts.first_token_s else ""
    found = {
        f"{each.capitalize()} a second": _per_second(rate) if rate and unit == each else ""
        for each in ("tokens", "samples")
    }
    return found | {"First token": first_token}


def rate_in_words(result: Result, point: Point) -> str:
    """Beside that of the model as written."""
    base = recipes.as_written(result, point.case)
    own, written = rates.rate(result, point), base and rates.rate(result, base)
    if not (base and own and written):
        return ""
    told = f"{_per_second(own)} {own.unit} a second against {_per_second(written)}"
    times = [each.measured.call.first_token_s for each in (point, base) if each.measured.call]
    firsts = [units.duration(each) for each in times if each]
    return told + (f", and the first after {firsts[0]} against {firsts[1]}" if firsts[1:] else "")


def outside(result: Result, case: int) -> str:
    share = rates.of_the_model(result, case).outside_share
    if share is None:
        return ""
    place = at_case(result, case)
    told = f"{units.share(share)} of the call{place} is spent outside the modules, as in tokenising or choosing tokens."
    return f"{told} A faster model cannot win that back."


def texts(result: Result, case: int) -> list[dict[str, str]]:
    """The model's first. Each is what it generates when it takes its own tokens."""
    base, own = recipes.as_written(result, case), rates.of_the_model(result, case).text
    if base is None or own is None:
        return []
    rows = []
    for point in dict.fromkeys([base, *result.ranked(case)]):
        text = point.measured.call.text if point.measured.call else None
        if text is not None:
            beside = "" if point is base else "the same" if text == own else "another"
            rows.append({"Variant": result.label(point.line), "Beside the model's": beside, "Text": text})
    return rows

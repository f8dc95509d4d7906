"""What a model's call yields beyond its time: tokens or samples a second, and the share outside its modules."""

from typing import Any, NamedTuple

from ..common.findings import CallFacts
from .point import Point
from .recipes import as_written
from .result import Result


class Rate(NamedTuple):
    per_second: float
    unit: str


def of_the_model(result: Result, case: int) -> CallFacts:
    base = as_written(result, case)
    return (base and base.measured.call) or CallFacts()


def rate(result: Result, point: Point) -> Rate | None:
    """Every variant makes the model's tokens. Its time is taken from its ratio, so that rates agree with speed-ups."""
    base, facts = as_written(result, point.case), of_the_model(result, point.case)
    ratio = result.ratio(point, base) if base and base.latency and point.latency else None
    if not (base and facts.unit and facts.count and (ratio or (point is base and base.latency))):
        return None
    return Rate(facts.count / base.timing.value / (ratio.value if ratio else 1), facts.unit)


def as_json(result: Result, point: Point) -> dict[str, Any]:
    found, facts = rate(result, point), point.measured.call or CallFacts()
    rates = {
        f"{unit}_per_s": found.per_second if found and found.unit == unit else None for unit in ("tokens", "samples")
    }
    return rates | {"first_token_s": facts.first_token_s, "text": facts.text, "outside_share": facts.outside_share}

"""A request as the query of a URL, and back. A link carries data only, never code."""

from collections.abc import Mapping, Sequence
from typing import Any

from .model import units
from .model.errors import Refused
from .model.request import Request
from .runner import plan

Query = dict[str, list[str]]
FIRST_EXPERIMENT = "filter"
_SETTINGS = ("dtype", "card", "threads", "tf32", "clock", "cache", "budget", "timeout", "margin", "seed")


def to_query(request: Request) -> Query:
    query = {"op": [request.experiment], "variant": request.variants, "backend": request.backends}
    query["sweep"] = [f"{request.sweep_axis}:{','.join(map(str, request.sweep))}"]
    query |= {axis: [str(value)] for axis, value in request.fixed.items()}
    usual = plan.complete(Request(experiment=request.experiment))
    query |= {
        name: [str(getattr(request, name))] for name in _SETTINGS if getattr(request, name) != getattr(usual, name)
    }
    return {key: values for key, values in query.items() if values}


def _changes(request: Request, key: str, values: Sequence[str]) -> dict[str, Any]:
    if key == "op":
        return {"experiment": values[-1]}
    if key in ("variant", "backend"):
        return {f"{key}s": list(values)}
    if key == "sweep":
        axis, _, listed = values[-1].partition(":")
        return {"sweep_axis": axis, "sweep": units.parse_values(listed)}
    if key in _SETTINGS:
        return {key: values[-1]}
    return {"fixed": {**request.fixed, key: units.parse_value(values[-1])}}


def from_query(query: Mapping[str, Sequence[str]]) -> tuple[Request, list[str]]:
    """A completed request, and a notice for each part of the link that had to be left out."""
    request, notices = Request(experiment=FIRST_EXPERIMENT), []
    order = {"op": 0, "sweep": 1, "backend": 3}
    for key in sorted(query, key=lambda key: order.get(key, 2)):
        try:
            changed = request.changed(**_changes(request, key, query[key]))
            plan.complete(changed)
            request = changed
        except Refused as refusal:
            notices.append(f"The link's {key[:40]!r} was left out. {refusal}")
    if request.backends and not request.variants:  # As the page opens, not every variant that there is.
        opening = plan.complete(request.changed(backends=[])).variants
        request = request.changed(variants=[name for name in opening if name in plan.complete(request).variants])
    return plan.complete(request), notices

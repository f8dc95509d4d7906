"""A request as the query of a URL, and back. A link carries data only, never code."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..common import typed
from ..common.errors import Refused
from ..runner.planning import plan
from ..schema.request import Request
from ..subjects import subject_of

Query = dict[str, list[str]]
FIRST_EXPERIMENT = "filter"
_SETTINGS = ("dtype", "card", "threads", "tf32", "clock", "cache", "budget", "timeout", "margin", "seed", "max_memory")


def to_query(request: Request) -> Query:
    query = {"op": [request.experiment], "variant": request.variants, "backend": list[str](request.backends)}
    query["sweep"] = [f"{axis}:{','.join(map(str, values))}" for axis, values in request.sweep.items()]
    query |= {axis: [str(value)] for axis, value in request.fixed.items()}
    usual, given = plan.complete(Request(experiment=request.experiment)), request.model_dump(exclude_none=True)
    query |= {name: [str(given[name])] for name in _SETTINGS if name in given and given[name] != getattr(usual, name)}
    return {key: values for key, values in query.items() if values}


def _changes(request: Request, key: str, values: Sequence[str]) -> dict[str, Any]:
    if key == "op":
        return {"experiment": values[-1]}
    if key in ("variant", "backend"):
        return {f"{key}s": list(values)}
    if key == "sweep":
        name, _, listed = values[-1].partition(":")
        axis = subject_of(request).axis(name)
        return {"sweep": {**request.sweep, name: typed.read_values(axis, listed) if listed else []}}
    if key in _SETTINGS:
        return {key: values[-1]}
    return {"fixed": {**request.fixed, key: typed.read_value(subject_of(request).axis(key), values[-1])}}


def from_query(query: Mapping[str, Sequence[str]]) -> tuple[Request, list[str]]:
    """A completed request, and a notice for each part of the link that had to be left out."""
    request, notices = Request(experiment=FIRST_EXPERIMENT), []
    order = {"op": 0, "sweep": 1, "backend": 3}
    parts = [(key, values) for key, values in query.items() if key != "sweep"]
    parts += [("sweep", [value]) for value in query.get("sweep", [])]
    for key, values in sorted(parts, key=lambda part: order.get(part[0], 2)):
        try:
            changed = request.changed(**_changes(request, key, values))
            plan.complete(changed, any_size=True)
            request = changed
        except Refused as refusal:
            notices.append(f"The link's {key[:40]!r} was left out. {refusal}")
    if request.backends and not request.variants:  # As the page opens, not every variant that there is.
        opening, able = (
            plan.complete(each, any_size=True).variants for each in (request.changed(backends=[]), request)
        )
        request = request.changed(variants=[name for name in opening if name in able])
    return plan.complete(request, any_size=True), notices

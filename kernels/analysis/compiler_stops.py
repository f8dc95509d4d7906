"""A run's graph breaks and recompiles, each once."""

import dataclasses
from typing import Any, NamedTuple

from ..common.findings import CompilerStop
from .point import Point
from .result import Result


class Stop(NamedTuple):
    stop: CompilerStop
    variants: list[str]
    """Those that met it."""


def _in_the_users_file(result: Result, point: Point, stop: CompilerStop) -> CompilerStop:
    """A worker knows the model's and a candidate's code only by those words."""
    model = result.request.model
    names = {"model": f"{model.name}.py", "candidate": f"{point.line.variant}.py"} if model else {}
    return dataclasses.replace(stop, file=names.get(stop.file, stop.file))


def stops(result: Result, case: int | None = None) -> list[Stop]:
    """Graph breaks first, in the order of the code."""
    found: dict[object, Stop] = {}
    for point in result.points if case is None else result.at(case):
        for stop in (_in_the_users_file(result, point, each) for each in point.measured.compiler_stops):
            place = stop.kind, stop.file, stop.line, stop.code, stop.inside, stop.remedy
            variants = found.setdefault(place, Stop(stop, [])).variants
            variants += [point.line.variant] * (point.line.variant not in variants)
    return sorted(found.values(), key=lambda each: (each.stop.kind, each.stop.file, each.stop.line))


def compiled_whole(result: Result, case: int) -> bool:
    """torch.compile ran a model, and met no graph break."""
    tried = (point for point in result.at(case) if point.latency and point.line.variant.startswith("torch.compile"))
    is_broken = any(each.stop.kind == "graph break" for each in stops(result, case))
    # Runs of earlier formats kept no breaks, and no work in a profile.
    is_recorded = any(point.profile and point.profile.work for point in result.at(case))
    return bool(result.request.model) and is_recorded and not is_broken and any(not each.doubts for each in tried)


def as_json(result: Result, kind: str) -> list[dict[str, Any]]:
    return [
        {name: value for name, value in dataclasses.asdict(stop).items() if name != "kind"} | {"variants": variants}
        for stop, variants in stops(result)
        if stop.kind == kind
    ]

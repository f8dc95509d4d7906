"""Brings what an earlier release stored up to today's format, as it is read. The files stay as they are.

Format 1 had one swept axis, and called a case a size. Format 3 only added to format 2, but a release that
knows no approximate point must say that it is too old, and not that the run is damaged.
Damaged data raises one of DAMAGE, or fails validation later.
"""

from typing import Any

from ..common.messages import TIMED, Clock, runs_backward
from ..schema.records import FORMAT, Explained, Measured, Run

Fields = dict[str, Any]
DAMAGE = (ValueError, KeyError, TypeError, AttributeError, RecursionError)
# From this format on, records are read as they are.
RECORDS_SINCE = 2


def _request(fields: Fields) -> Fields:
    axis = fields.get("sweep_axis")
    return fields | {"sweep": {axis: fields["sweep"]} if axis else {}}


def header(fields: Fields, stored_in: int) -> Fields:
    if stored_in < 2:
        request = _request(fields["request"])
        inputs = (request.get("comparison") or {}).get("inputs", "")
        fields = fields | {"request": request, "work": fields.get("sizes", []), "inputs_code": inputs}
    return fields | {"format": FORMAT}


def record(fields: Fields, stored_in: int) -> Fields:
    """Explaining an old run appends records of today's format to it, which pass through."""
    if stored_in < 2 and "size" in fields:
        return fields | {"case": fields["size"]}
    if stored_in < 2 and fields["kind"] == "backend":
        return fields | {"no_gpu_found": fields.get("note") == "No GPU was found, so this ran on the CPU."}
    return fields


def _clock(run: Run, point: Measured) -> Clock:
    """The run's, except that a line was timed call by call if anything had to be done between its calls."""
    request, grid = run.header.request, run.header.request.grid()
    params = grid.cases[min(point.case, grid.count - 1)]  # An added case differs in a number alone.
    was_restored = request.written() and point.facts.changes_inputs and point.line.backend.device == "cpu"
    return Clock.EACH if request.clock is Clock.BATCH and (was_restored or runs_backward(params)) else request.clock


def filled_in(run: Run, stored_in: int) -> Run:
    """Before format 3 a point did not name its clock, and its peak memory could be in its profile alone. One that was
    checked and not timed said so only in words."""
    if stored_in < 3:
        profiles = {(each.line, each.case): each.profile for each in run.records if isinstance(each, Explained)}
        for point in (each for each in run.records if isinstance(each, Measured) and each.outcome in TIMED):
            point.clock = point.clock or _clock(run, point)
            if point.peak_bytes is None and (profile := profiles.get((point.line, point.case))):
                point.peak_bytes = profile.peak_bytes
        for point in (each for each in run.records if isinstance(each, Measured) and each.outcome == "unsupported"):
            if (point.reason or "").startswith("It ran, and its result is right."):
                point.facts.check = "passed"
    return run


def run(fields: Fields, stored_in: int) -> Run:
    records = [record(each, stored_in) for each in fields["records"]]
    fields = fields | {"header": header(fields["header"], stored_in), "records": records}
    return filled_in(Run.model_validate(fields), stored_in)


def draft(fields: Fields) -> Fields:
    if fields.get("format", 1) < 2:
        fields = fields | {"settings": _request(fields.get("settings", {}))}
    return fields | {"format": FORMAT}

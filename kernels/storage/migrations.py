"""Brings what an earlier release stored up to today's format, as it is read. The files stay as they are.

Format 1 had one swept axis, and called a case a size. Format 3 only added to format 2, but a release that
knows no approximate point must say that it is too old, and not that the run is damaged.
Damaged data raises one of DAMAGE, or fails validation later.
"""

from typing import Any

from ..records import FORMAT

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


def run(fields: Fields, stored_in: int) -> Fields:
    records = [record(each, stored_in) for each in fields["records"]]
    return fields | {"header": header(fields["header"], stored_in), "records": records}


def draft(fields: Fields) -> Fields:
    if fields.get("format", 1) < 2:
        fields = fields | {"settings": _request(fields.get("settings", {}))}
    return fields | {"format": FORMAT}

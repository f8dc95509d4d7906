"""Brings what an earlier release stored up to today's format, as it is read. The files stay as they are.

Format 1 had one swept axis, and called a case a size. Format 3 only added to format 2. It stored a tuning and a
recipe in records of their own, and nothing of the finals of candidates, where format 4 stores heats.
Damaged data raises one of DAMAGE, or fails validation later.
"""

from collections import Counter
from typing import Any

from ..common.messages import TIMED, Clock, runs_backward
from ..schema.records import FORMAT, Entrant, Explained, Heat, Measured, Placing, Run

Fields = dict[str, Any]
DAMAGE = (ValueError, KeyError, TypeError, AttributeError, RecursionError)


def _request(fields: Fields) -> Fields:
    axis = fields.get("sweep_axis")
    return fields | {"sweep": {axis: fields["sweep"]} if axis else {}}


def header(fields: Fields, stored_in: int) -> Fields:
    if stored_in < 2:
        request = _request(fields["request"])
        inputs = (request.get("comparison") or {}).get("inputs", "")
        fields = fields | {"request": request, "work": fields.get("sizes", []), "inputs_code": inputs}
    return fields | {"format": FORMAT}


def _heats_of_a_tuning(fields: Fields) -> list[Fields]:
    (variant, backend), found = fields["line"], fields["configurations"]
    lines = {str(number): (f"{variant}, configuration {number + 1}", backend) for number in range(len(found))}
    entered, placings = [], []
    for line, each in zip(lines.values(), found, strict=True):
        entered.append({"line": line, "variant": variant, "parameters": each["values"]})
        if each["outcome"]:
            placings.append(each | {"line": line, "is_doubted": bool(each["reason"])})
    heats: list[Fields] = [{"entered": entered, "placings": placings}]
    for race in fields["races"]:
        heats.append({"placings": [{"line": lines[number], "samples": samples} for number, samples in race.items()]})
    if fields["is_confirmed"]:
        if len(heats[-1]["placings"]) == 2:
            heats[-1]["stage"] = "rematch"
        best = [] if fields["best"] is None else [{"line": lines[str(fields["best"])]}]
        heats.append({"stage": "final", "placings": best, "is_last": True})
    return [each | {"kind": "heat", "line": fields["line"], "case": fields["case"]} for each in heats]


def _heat_of_a_recipe(fields: Fields) -> Fields:
    line, name = fields["line"], fields["line"][0]
    code = fields["source"]["code"]
    own_process = any(sign in code for sign in ("set_num_threads(", "allow_tf32", "import onnxruntime"))
    entrant = {"line": line, "variant": name, "steps": name.split(" + "), "source": code, "own_process": own_process}
    return {
        "kind": "heat",
        "case": fields["case"],
        "entered": [entrant],
        "stage": "final" if fields["is_final"] else "heat",
        "placings": [{"line": line, "setup_s": fields["setup_s"]}],
    }


def _heats_of_candidates(run: Run) -> list[Heat]:
    """A finalist has two points at a case. In a whole run where none has, the only heat was the final."""
    names, heats = {each.name for each in run.header.request.candidates}, []
    points = [each for each in run.records if isinstance(each, Measured) and each.line.variant in names]
    for case in range(run.header.request.grid().count if names else 0):
        counts = Counter(point.line for point in points if point.case == case)
        finalists = [line for line in counts if counts[line] > 1] or list(counts if run.state.status == "done" else ())
        entered = [Entrant(line=line, variant=line.variant, own_process=True) for line in counts]
        heats.append(
            Heat(case=case, entered=entered, stage="final", placings=[Placing(line=each) for each in finalists])
        )
    return heats


def records(fields: Fields, stored_in: int) -> list[Fields]:
    """What one stored record becomes. Adding to an old run appends records of today's format, which pass through."""
    if stored_in < 2 and "size" in fields:
        return [fields | {"case": fields["size"]}]
    if stored_in < 2 and fields["kind"] == "backend":
        return [fields | {"no_gpu_found": fields.get("note") == "No GPU was found, so this ran on the CPU."}]
    if stored_in < 4 and fields["kind"] == "searched":
        return _heats_of_a_tuning(fields)
    if stored_in < 4 and fields["kind"] == "tried":
        return [_heat_of_a_recipe(fields)]
    return [fields]


def _clock(run: Run, point: Measured) -> Clock:
    """The run's, except that a line was timed call by call if anything had to be done between its calls."""
    request, grid = run.header.request, run.header.request.grid()
    params = grid.cases[min(point.case, grid.count - 1)]  # An added case differs in a number alone.
    was_restored = request.written() and point.facts.changes_inputs and point.line.backend.device == "cpu"
    return Clock.EACH if request.clock is Clock.BATCH and (was_restored or runs_backward(params)) else request.clock


def filled_in(run: Run, stored_in: int) -> Run:
    """Before format 3 a point did not name its clock, and its peak memory could be in its profile alone. One that was
    checked and not timed said so only in words."""
    if stored_in < 4:
        run.records += _heats_of_candidates(run)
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
    migrated = [new for old in fields["records"] for new in records(old, stored_in)]
    fields = fields | {"header": header(fields["header"], stored_in), "records": migrated}
    return filled_in(Run.model_validate(fields), stored_in)


def draft(fields: Fields) -> Fields:
    if fields.get("format", 1) < 2:
        fields = fields | {"settings": _request(fields.get("settings", {}))}
    return fields | {"format": FORMAT}

"""Imports a run from its JSON export. Importing runs no code."""

import hashlib
import json

from pydantic import ValidationError

from ..common import units
from ..common.decoding import decoded
from ..common.errors import Refused, first_problem
from ..common.messages import TIMED
from ..schema.backend import Backend
from ..schema.records import FORMAT, AddedCase, BackendFacts, Heat, Lineup, Measured, Notes, Run
from ..schema.request import pick_line
from . import migrations, store
from .sharing import shareable

# Room for the most points that a run may have, each with twice the most samples that its budget buys.
MAX_BYTES = 2**30


def _require_known_lines(run: Run) -> None:
    lines = [line for record in run.records if isinstance(record, Lineup) for line in record.lines]
    lines += [record.line for record in run.records if isinstance(record, Measured)]
    for name in [*run.header.request.backends, *(line.backend for line in lines)]:
        Backend.parse(name)
    with_python = {record.name for record in run.records if isinstance(record, BackendFacts) and record.python}
    if any(line.backend.python and line.backend not in with_python for line in lines):
        raise Refused("A line's Python environment is not described.")
    for baseline in (run.header.request.baseline, run.notes.baseline):
        if lines and baseline:
            pick_line(lines, baseline)


def _require_sound_points(run: Run) -> None:
    """A point may come twice only if a later visit changed its outcome, or it was a preview or a model's finalist."""
    cases = {
        *range(run.header.request.grid().count),
        *(each.case for each in run.records if isinstance(each, AddedCase)),
    }
    finals = (each for each in run.records if isinstance(each, Heat) and each.stage == "final")
    finalists = {(placing.line, heat.case) for heat in finals for placing in heat.placings}
    outcomes: dict[object, str] = {}
    for point in run.records:
        if isinstance(point, Lineup):
            outcomes.clear()
        if not isinstance(point, Measured):
            continue
        if point.case not in cases and not run.unreadable_lines:
            raise Refused(f"{point.line.variant!r} has a point at a case that the run lacks.")
        earlier = outcomes.get((point.line, point.case))
        if earlier and (
            earlier not in TIMED or (point.outcome == earlier and (point.line, point.case) not in finalists)
        ):
            raise Refused(f"{point.line.variant!r} has two points at one case.")
        outcomes[point.line, point.case] = point.outcome


def _parse(data: bytes) -> Run:
    if len(data) > MAX_BYTES:
        raise Refused(f"The file is over {units.memory(MAX_BYTES)}, so too large to be an export. Choose another.")
    remedy = "Export it again with --format json."
    try:
        document = json.loads(decoded(data))
    except (ValueError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError) and error.doc.lstrip().startswith("{"):
            raise Refused(f"The file is cut off or damaged. {remedy}") from None
        raise Refused(f"The file is not JSON in UTF-8 or UTF-16, so not a Kernel Race export. {remedy}") from None
    if not isinstance(document, dict) or not document.keys() >= {"kernelrace", "stored"}:
        raise Refused(f"The file is not a Kernel Race export, or lacks the raw samples. {remedy}")
    if type(document["kernelrace"]) is not int:
        shown = json.dumps(document["kernelrace"])[:20]
        raise Refused(f"The export's format is {shown}, so another program has rewritten its numbers. {remedy}")
    if document["kernelrace"] > FORMAT:
        raise Refused(f"The file is from a newer Kernel Race (format {document['kernelrace']}). Upgrade to import it.")
    try:
        run = migrations.run(document["stored"], document["kernelrace"])
        run.model_dump_json()  # JSON can spell strings that UTF-8 cannot hold.
        _require_known_lines(run)
        _require_sound_points(run)
    except ValidationError as error:
        raise Refused(f"The export is damaged at {first_problem(error)[:200]}. {remedy}") from None
    except (Refused, *migrations.DAMAGE) as error:
        raise Refused(f"The export is damaged: {str(error)[:200]} {remedy}") from None
    return run


def _content(run: Run) -> bytes:
    records = [record.model_dump_json() for record in shareable(run).records]
    return json.dumps([run.header.created.isoformat(), records]).encode()


def _merged(here: Notes, sent: Notes) -> Notes:
    """Nothing says which is newer, so no words of either are dropped."""
    note = sent.note if here.note in sent.note else here.note
    if sent.note not in note:
        note = f"{note}\n\n{sent.note}"
    label, other = (sent.label, here.label) if here.imported else (here.label, sent.label)
    if label and other not in label and other not in note:
        note = f"{note}\n\nAlso labelled: {other}".strip()
    seen = sent.model_dump(include={"baseline", "view", "case"}) if here.imported else {}
    return here.model_copy(update={"label": label or other, "note": note, **seen})


def _holds(folder: store.RunFolder, content: bytes) -> bool:
    try:
        return _content(folder.read()) == content
    except Refused:
        return False  # The one here is damaged, so the import goes beside it.


def _add(run: Run) -> tuple[store.RunFolder, bool]:
    content = _content(run)
    existing = store.find(run.header.run)
    if existing and not _holds(existing, content):
        run.header.run = f"{run.header.run[:50]}-{hashlib.sha256(content).hexdigest()[:8]}"
        existing = store.find(run.header.run)
    if existing:
        here = existing.read()
        # An export hides the home folder, which must not read as another note.
        if not existing.is_example and shareable(here).notes != run.notes:
            existing.set_notes(_merged(here.notes, run.notes))
        return existing, False
    run.notes.imported, run.state.owner = True, None
    if run.state.active:
        run.state.status, run.state.message = "interrupted", "It was exported before it had finished."
    return store.create(run), True


def import_run(data: bytes) -> tuple[store.RunFolder, bool]:
    """Returns the run's folder, and whether it is new to this store. One that is here gains the file's notes."""
    folder, is_new = _add(_parse(data))
    store.make_latest(folder)
    return folder, is_new

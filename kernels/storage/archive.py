"""The JSON export, which holds a whole run, and its import. Importing runs no code."""

import hashlib
import json
from typing import Any

from pydantic import ValidationError

from ..analysis.result import Result
from ..backend import Backend
from ..model.errors import Refused, first_problem
from ..model.records import FORMAT, Run
from ..storage import store
from . import text
from .summary import summary

MAX_BYTES = 64 * 2**20
_MESSAGES = ("reason", "message", "failure")


def _scrubbed(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _scrubbed(item, name) for name, item in value.items()}
    if isinstance(value, list) and key != "samples":
        return [_scrubbed(item, key) for item in value]
    if isinstance(value, str):
        return text.anonymous(value) if key in _MESSAGES else text.without_home(value)
    return value


def shareable(run: Run) -> Run:
    """The run without its user's name, host name, home folder or process numbers."""
    run = Run.model_validate(_scrubbed(run.model_dump(mode="json")))
    run.state.owner = None
    return run


def to_json(result: Result) -> str:
    """The figures come first for readers. An import ignores them, and derives its own from `stored`."""
    return json.dumps({"kernelrace": FORMAT, **summary(result), "stored": result.run.model_dump(mode="json")})


def _parse(data: bytes) -> Run:
    if len(data) > MAX_BYTES:
        raise Refused("The file is over 64 MiB, which is too large to import. Export a run with fewer samples.")
    remedy = "Export it again with --format json."
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        if b"kernelrace" in data[:200].replace(b"\0", b"") and b"{" in data[:8]:
            raise Refused(f"The file is cut off or damaged. {remedy}") from None
        raise Refused(f"The file is not JSON, so not a Kernel Race export. {remedy}") from None
    if not isinstance(document, dict) or type(document.get("kernelrace")) is not int:
        raise Refused(f"The file is not a Kernel Race export, or lacks the raw samples. {remedy}")
    if document["kernelrace"] > FORMAT:
        raise Refused(f"The file is from a newer Kernel Race (format {document['kernelrace']}). Upgrade to import it.")
    try:
        run = Run.model_validate(document.get("stored"))
        run.header.format = FORMAT
        run.model_dump_json()  # JSON can spell strings that UTF-8 cannot hold.
        for name in [*run.header.request.backends, *(line.backend for line in Result(run).lines)]:
            Backend.parse(name)
    except ValidationError as error:
        raise Refused(f"The export is damaged at {first_problem(error)[:200]}. {remedy}") from None
    except (ValueError, Refused) as error:
        raise Refused(f"The export is damaged: {str(error)[:200]} {remedy}") from None
    return run


def _content(run: Run) -> bytes:
    records = [record.model_dump_json() for record in shareable(run).records]
    return json.dumps([run.header.created.isoformat(), records]).encode()


def import_run(data: bytes) -> tuple[store.RunFolder, bool]:
    """Returns the run's folder, and whether it is new to this store."""
    run = _parse(data)
    content = _content(run)
    if existing := store.find(run.header.run):
        try:
            if _content(existing.read()) == content:
                return existing, False
        except Refused:
            pass  # The one here is damaged, so the import goes beside it.
        run.header.run = f"{run.header.run[:50]}-{hashlib.sha256(content).hexdigest()[:8]}"
        if existing := store.find(run.header.run):
            return existing, False
    run.notes.imported, run.state.owner = True, None
    if run.state.active:
        run.state.status, run.state.message = "interrupted", "It was exported before it had finished."
    return store.create(run), True

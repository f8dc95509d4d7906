"""A suite is one file in the store, which names its problems' runs."""

import contextlib
import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

import filelock
from pydantic import ValidationError

from ..common.errors import Refused
from ..schema.records import FORMAT, State
from ..schema.suite import SUITE_ID, Asked, Suite
from . import store


def id_of(asked: Asked) -> str:
    return f"suite-{hashlib.sha256(json.dumps(asked.model_dump(), sort_keys=True).encode()).hexdigest()[:12]}"


def is_id(name: str) -> bool:
    return bool(re.fullmatch(SUITE_ID, name))


def _path(suite_id: str, extension: str = "json") -> Path:
    return store.home() / "suites" / f"{suite_id}.{extension}"


def save(suite: Suite) -> None:
    try:
        content = suite.model_dump_json()
    except ValueError:
        raise Refused("A file's or a folder's name holds bytes that are not UTF-8. Rename it.") from None
    with store.writing():
        _path(suite.id).parent.mkdir(parents=True, exist_ok=True)
        store.replace_file(_path(suite.id), content)


def find(suite_id: str) -> Suite | None:
    """None also for a damaged one, which the same command makes anew."""
    with contextlib.suppress(OSError, ValidationError):
        suite = Suite.model_validate_json(_path(suite_id).read_bytes()) if is_id(suite_id) else None
        if suite and suite.format > FORMAT:
            raise Refused(f"{suite_id} was stored by a newer Kernel Race. Upgrade to open it.")
        if suite and suite.state.active and not store.is_alive(suite.state.owner):
            suite.state = State(status="interrupted", progress=suite.state.progress)
        return suite
    return None


def named(suite_id: str) -> Suite:
    suite = find(suite_id)
    if not suite:
        raise Refused(f"There is no suite {suite_id[:80]!r}. The Suites page lists them.")
    return suite


def listed() -> list[Suite]:
    """Newest first."""
    found: list[Suite] = []
    for path in (store.home() / "suites").glob("*.json"):
        with contextlib.suppress(Refused):
            found += filter(None, [find(path.stem)])
    return sorted(found, key=lambda suite: suite.created, reverse=True)


def delete(suite_id: str) -> None:
    """Its runs stay in History."""
    with store.writing():
        _path(suite_id).unlink(missing_ok=True)


def ask_to_stop(suite_id: str) -> None:
    with store.writing():
        _path(suite_id, "stop").touch()


def stop_asked(suite_id: str) -> bool:
    return _path(suite_id, "stop").exists()


@contextlib.contextmanager
def judged_alone(suite_id: str) -> Iterator[None]:
    lock = filelock.FileLock(_path(suite_id, "lock"))
    try:
        with store.writing(), contextlib.suppress(filelock.Timeout):
            lock.acquire(timeout=0)
        if not lock.is_locked:
            raise Refused("This suite is being judged already. Follow it on the Suites page, or stop it there.")
        _path(suite_id, "stop").unlink(missing_ok=True)
        yield
    finally:
        lock.release()

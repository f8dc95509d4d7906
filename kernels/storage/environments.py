"""The Python environments that the dashboard offers: each interpreter's path, with what it held when it was added."""

from pydantic import TypeAdapter, ValidationError

from ..common.decoding import decoded
from ..common.errors import Refused, first_problem
from . import store

_FILE = TypeAdapter(dict[str, str])


def listed() -> dict[str, str]:
    """A file that cannot be read is refused, so that no change replaces it."""
    path = store.home() / "environments.json"
    try:
        return _FILE.validate_json(decoded(path.read_bytes())) if path.exists() else {}
    except (OSError, ValueError) as error:
        why = first_problem(error) if isinstance(error, ValidationError) else error
        raise Refused(f"The list of environments in {path} cannot be read ({why}). Mend it, or delete it.") from None


def _save(found: dict[str, str]) -> None:
    with store.writing():
        store.home().mkdir(parents=True, exist_ok=True)
        store.replace_file(store.home() / "environments.json", _FILE.dump_json(found).decode())


def add(path: str, description: str) -> None:
    _save(listed() | {path: description})


def remove(path: str) -> None:
    _save({other: description for other, description in listed().items() if other != path})

"""The Python environments that the dashboard offers: each interpreter's path, with what it held when it was added."""

import contextlib

from pydantic import TypeAdapter

from . import store

_FILE = TypeAdapter(dict[str, str])


def listed() -> dict[str, str]:
    with contextlib.suppress(OSError, ValueError):
        return _FILE.validate_json((store.home() / "environments.json").read_bytes())
    return {}


def _save(found: dict[str, str]) -> None:
    with store.writing():
        store.home().mkdir(parents=True, exist_ok=True)
        store.replace_file(store.home() / "environments.json", _FILE.dump_json(found).decode())


def add(path: str, description: str) -> None:
    _save(listed() | {path: description})


def remove(path: str) -> None:
    _save({other: description for other, description in listed().items() if other != path})

"""Keeps the user's identity, folders and secrets out of exports."""

import contextlib
import getpass
import os
import re
import socket
import sys
from pathlib import Path, PurePath
from typing import Any

from ..common import units, variables
from ..schema.records import Run

_MESSAGES = ("reason", "message", "failure", "note", "notes", "ran_with", "origin", "names")
_INTERPRETERS = ("python", "given", "path")
_ABSOLUTE_FOLDERS = re.compile(
    r"""(?<![\w.~:/…)\]])(?:(?:/[^/\s'"]+)+/|[A-Za-z]:[\\/]+(?:[^\\/\n'"]+[\\/]+)*)(?=[^\s/])"""
)


def _replace_folder(text: str, folder: str, stand_in: str) -> str:
    """As it is named, and as its links resolve."""
    names = {name for name in (folder, os.path.realpath(folder)) if len(PurePath(name).parts) > 1}
    forms = {form for name in names for form in (name, name.replace("\\", "/"), name.replace("\\", "\\\\"))}
    for form in sorted(forms, key=len, reverse=True):
        text = re.sub(rf"(?<![\w.~]){re.escape(form)}(?![\w.-]*\w)", stand_in, text)
    return text


def without_home(text: str) -> str:
    return _replace_folder(text, str(Path.home()), "~")


def _user() -> str:
    with contextlib.suppress(OSError, KeyError):
        return getpass.getuser()
    return ""


def anonymous(message: str) -> str:
    """For messages from frameworks and the system, which may quote a path, or a user or host name, anywhere."""
    message = _ABSOLUTE_FOLDERS.sub("…/", _replace_folder(without_home(message), sys.prefix, "…"))
    for name, stand_in in {socket.gethostname(): "HOST", _user(): "USER"}.items():
        if len(name) > 1:
            # A user named "user" or "test" must not blank that word out of ordinary sentences.
            in_prose = r"(?<![a-z] )" if name.isalpha() and stand_in == "USER" else ""
            message = re.sub(rf"{in_prose}\b{re.escape(name)}\b", stand_in, message)
    return message


class _Scrubber:
    def __init__(self, run: Run) -> None:
        self._folder, self._variables = run.header.request.folder, run.header.request.variables()
        self._secrets = [each for each in self._variables if variables.is_secret(each[0])]

    def _text(self, text: str) -> str:
        """Code keeps working: a script expands ~ and USER, and is started in the comparison's folder."""
        text = without_home(variables.without_values(text, self._secrets))
        if os.path.isabs(self._folder):
            text = _replace_folder(text, self._folder, ".")
        return text.replace(f"/{user}/", "/USER/") if (user := _user()) else text

    def _interpreter(self, path: str) -> str:
        path = self._text(path)
        return anonymous(f"…/{units.environment_name(path)}") if os.path.isabs(path) else path

    def _module(self, file: str, digest: str) -> str:
        file = without_home(file)
        return f"…{digest[:6]}/{PurePath(file).name}" if os.path.isabs(file) else file

    def scrubbed(self, value: Any, key: str = "") -> Any:
        if key == "env" and isinstance(value, dict):
            return {name: variables.shown(name, each) for name, each in value.items()}
        if key == "ran_with" and isinstance(value, dict):
            shown = variables.shown_settings(value, [name for name, _ in self._variables])
            return {name: self.scrubbed(each, key) for name, each in shown.items()}
        if key == "folder":
            return ""
        if key == "hashes" and isinstance(value, dict):
            return {self._module(file, digest): digest for file, digest in value.items()}
        if isinstance(value, dict):
            return {name: self.scrubbed(item, name) for name, item in value.items()}
        if isinstance(value, list) and key not in ("samples", "spans"):
            return [self.scrubbed(item, key) for item in value]
        if not isinstance(value, str):
            return value
        if key in _MESSAGES:
            return anonymous(self._text(variables.without_values(value, self._variables)))
        return self._interpreter(value) if key in _INTERPRETERS else self._text(value)


def shareable(run: Run) -> Run:
    """The run without its user's name, host name, folders, process numbers or private variables."""
    scrubber, fields = _Scrubber(run), run.model_dump(mode="json")
    # The user's own note is no framework's message, so it keeps its words.
    notes = {name: scrubber.scrubbed(value) for name, value in fields.pop("notes").items()}
    run = Run.model_validate(scrubber.scrubbed(fields) | {"notes": notes})
    run.state.owner = None
    return run

"""Keeps the user's identity out of exports."""

import contextlib
import getpass
import re
import socket
from pathlib import Path
from typing import Any

from ..model.records import Run

_MESSAGES = ("reason", "message", "failure")


def without_home(text: str) -> str:
    home = str(Path.home())
    forms = {home, home.replace("\\", "/"), home.replace("\\", "\\\\")} if len(home) > 3 else set()
    for form in forms:
        text = re.sub(rf"{re.escape(form)}(?![\w-])", "~", text)
    return text


def anonymous(message: str) -> str:
    """For messages from frameworks and the system, which may quote a user or host name anywhere."""
    names = {socket.gethostname(): "HOST"}
    with contextlib.suppress(OSError, KeyError):
        names[getpass.getuser()] = "USER"
    message = without_home(message)
    for name, stand_in in names.items():
        if len(name) > 1:
            # A user named "user" or "test" must not blank that word out of ordinary sentences.
            in_prose = r"(?<![a-z] )" if name.isalpha() and stand_in == "USER" else ""
            message = re.sub(rf"{in_prose}\b{re.escape(name)}\b", stand_in, message)
    return message


def _scrubbed(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _scrubbed(item, name) for name, item in value.items()}
    if isinstance(value, list) and key != "samples":
        return [_scrubbed(item, key) for item in value]
    if isinstance(value, str):
        return anonymous(value) if key in _MESSAGES else without_home(value)
    return value


def shareable(run: Run) -> Run:
    """The run without its user's name, host name, home folder or process numbers."""
    run = Run.model_validate(_scrubbed(run.model_dump(mode="json")))
    run.state.owner = None
    return run

"""Keeps users' text as text in each format, and keeps the user's identity out of exports."""

import contextlib
import getpass
import html
import re
import socket
from pathlib import Path


def markdown(text: str) -> str:
    """Covers Streamlit's additions too: :emoji:, $maths$ and typographic arrows."""
    return re.sub(r"([\\`*_{}\[\]<>#|~$&!@]|:(?=\S*[:\[/])|(?<=-)-|^[-+])", r"\\\1", " ".join(text.split()))


def plotly(text: str) -> str:
    return html.escape(" ".join(text.split()), quote=False).replace("$", "&#36;")


def spreadsheet(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ")[:1] in tuple("=+-@\t\r\n") else cell


def terminal(text: str) -> str:
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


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

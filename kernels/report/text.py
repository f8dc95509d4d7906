"""Keeps users' text as text in each format."""

import html
import re


def markdown(text: str) -> str:
    """Covers Streamlit's additions too: :emoji:, $maths$ and typographic arrows."""
    return re.sub(r"([\\`*_{}\[\]<>#|~$&!@]|:(?=\S*[:\[/])|(?<=-)-|^[-+])", r"\\\1", " ".join(text.split()))


def plotly(text: str) -> str:
    return html.escape(" ".join(text.split()), quote=False).replace("$", "&#36;")


def spreadsheet(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ")[:1] in tuple("=+-@\t\r\n") else cell


def terminal(text: str) -> str:
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)

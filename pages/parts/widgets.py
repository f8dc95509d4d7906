"""Small widgets. Whatever they show as text is escaped here."""

import html
import re
from collections.abc import Iterable, Sequence
from typing import Any

import streamlit as st

from kernels.report import text
from kernels.report.tables import Row

_SHORT_CELL = 30
_TABLE_STYLE = """
.race-table { overflow-x: auto; container-type: inline-size }
@container (min-width: 860px) { .race-table td.short { white-space: nowrap } }
.race-table table { width: 100%; border-collapse: collapse; font-size: 0.875rem; font-variant-numeric: tabular-nums }
.race-table :is(th, td) { padding: 0.25rem 0.4rem; text-align: left; border-bottom: 1px solid #8883 }
.race-table td:not(.short) { overflow-wrap: anywhere; min-width: 8em }
@container (max-width: 700px) { .race-table table { font-size: 0.8rem !important } }
.race-table code { padding: 0; font-size: 0.9em; color: inherit; background: none; overflow-wrap: anywhere }
.race-table th { font-weight: 400; vertical-align: bottom; color: color-mix(in srgb, currentColor 65%, transparent) }
"""


def _unbroken(words: str) -> str:
    """Each number stays on one line with its unit."""
    return re.sub(r"(?<=\d) (?=([nµm]?s|[KMG]iB)\b)", "\N{NO-BREAK SPACE}", words)


def prose(words: str) -> str:
    return _unbroken(text.prose(words))


def prose_html(words: str) -> str:
    return text.prose_html(_unbroken(words))


def _cells(tag: str, cells: Iterable[str], link: str = "") -> str:
    written: list[str] = []
    for cell in cells:
        content = f'<a href="{html.escape(link)}">{prose_html(cell)}</a>' if link and not written else prose_html(cell)
        written.append(f"<{tag}{' class=short' * (len(cell) <= _SHORT_CELL)}>{content}</{tag}>")
    return f"<tr>{''.join(written)}</tr>"


def table(rows: list[Row], links: Sequence[str] = ()) -> None:
    """Plain HTML, since st.table makes the browser load Arrow and parse every cell as Markdown at every draw.

    `links` are where the rows' first cells lead.
    """
    if rows:
        names = list(dict.fromkeys(name for row in rows for name in row))
        head = "" if names == ["Fact", "Value"] else _cells("th", names)
        linked = zip(rows, links or [""] * len(rows), strict=True)
        body = "".join(_cells("td", (row.get(name, "") for name in names), link) for row, link in linked)
        grid = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
        st.html(f'<div class="race-table"><style>{_TABLE_STYLE}</style>{grid}</div>')


def caption(message: str) -> None:
    st.caption(prose(message))


def row(**options: Any) -> Any:
    return st.container(horizontal=True, **{"vertical_alignment": "center", **options})


def warnings(messages: list[str]) -> None:
    if messages:
        st.warning("  \n".join(map(prose, messages)), icon=":material/warning:")

"""Small widgets. Whatever they show as text is escaped here."""

import re
from typing import Any

import streamlit as st

from kernels.report import text
from kernels.report.tables import Row


def prose(words: str) -> str:
    """As Markdown, with each number kept on one line with its unit."""
    return re.sub(r"(?<=\d) (?=([nµm]?s|[KMG]iB?)\b)", "\N{NO-BREAK SPACE}", text.markdown(words))


def table(rows: list[Row]) -> None:
    if rows:
        escaped = [{text.markdown(name): prose(cell) for name, cell in row.items()} for row in rows]
        st.table(escaped, border="horizontal", hide_index=True, hide_header=list(rows[0]) == ["Fact", "Value"])


def caption(message: str) -> None:
    st.caption(text.markdown(message))


def row(**options: Any) -> Any:
    return st.container(horizontal=True, vertical_alignment="center", **options)


def warnings(messages: list[str]) -> None:
    if messages:
        st.warning("  \n".join(map(text.markdown, messages)), icon=":material/warning:")

"""Controls that show a page's value and report the user's edits. Every page builds its controls from these."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from kernels.common import units
from kernels.common.errors import Refused
from kernels.report import text
from pages.parts import tab
from pages.parts.tab import Widget

Change = Callable[[Any], object]


def _same(value: Any) -> Any:
    return value


def _first_arguments(kind: Callable[..., Any], shown: Any, options: dict[str, Any]) -> dict[str, Any]:
    if kind in (st.selectbox, st.radio):
        return {"index": list(options["options"]).index(shown)}
    if kind in (st.multiselect, st.segmented_control):
        return {"default": shown}
    if kind == st.select_slider:  # Its stops must not shift under the user's keys.
        return {"value": shown, "options": options["options"]}
    return {} if kind == st.file_uploader else {"value": shown}


def _with_valid_default(first: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """The options of a menu may have changed since it was first drawn."""
    if isinstance(first.get("default"), list):
        return {"default": [each for each in first["default"] if each in options["options"]]}
    if "default" in first and first["default"] not in options["options"]:
        return {"default": options["options"][0]}
    return {"index": min(first["index"], len(options["options"]) - 1)} if "index" in first else first


def field(
    kind: Callable[..., Any],
    label: str,
    name: str,
    value: Any,
    change: Change,
    show: Callable[[Any], Any] = _same,
    read: Callable[[Any], Any] = _same,
    **options: Any,
) -> None:
    """`show` makes the widget's content from a value, and `read` does the opposite.

    What `read` or `change` refuses stays on screen, with the reason under it.
    """
    here = tab.current()
    if name in here.widgets and here.widgets[name].value != value:
        here.retire(name)
    if name not in here.widgets:
        shown = show(value)
        here.widgets[name] = Widget(_first_arguments(kind, shown, options), shown, value, value, read, change)
    widget = here.widgets[name]
    widget.read, widget.change = read, change
    here.drawn.add(name)
    kind(label, key=widget.key, **(options | _with_valid_default(widget.first, options)))
    if widget.problem:
        st.caption(f":red[{text.markdown(widget.problem)}]")


def entered(name: str) -> Any:
    """What the field holds, as the user typed it."""
    return tab.current().widgets[name].report


def line(label: str, name: str, value: Any, change: Change, **options: Any) -> None:
    """It reports while the user types, so that a reload loses nothing."""
    field(st.text_input, label, name, value, change, live=True, autocomplete="off", **options)


def switch(label: str, name: str, value: str, change: Change, options: list[str]) -> None:
    """A row of buttons, of which one is always on."""
    look: dict[str, Any] = {
        "required": True,
        "label_visibility": "collapsed",
        "format_func": text.markdown,
        "wrap": True,
    }
    field(st.segmented_control, label, name, value, change, options=options, **look)


def number(label: str, name: str, value: float | None, change: Change, is_share: bool = False, **options: Any) -> None:
    """With a placeholder, it may be left empty. A share may be typed as 5%."""

    def read(entered: str) -> float | None:
        if not entered.strip() and "placeholder" in options:
            return None
        is_percent = is_share and entered.rstrip().endswith("%")
        if isinstance(found := units.parse_value(entered.rstrip()[:-1] if is_percent else entered), str):
            raise Refused(f"{label} cannot be {entered[:80]!r}. Type a number.")
        return found / 100 if is_percent else found

    line(label, name, value, change, show=lambda each: "" if each is None else f"{each:.12g}", read=read, **options)


def upload(
    label: str,
    name: str,
    extension: str,
    use: Callable[[bytes, str], object],
    most_mib: int | None = None,
    several: bool = False,
) -> None:
    """`use` gets each file's content and name. It empties itself, so that the same file can be chosen again."""
    here = tab.current()

    def take(chosen: Any) -> None:
        for file in filter(None, (chosen or []) if several else [chosen]):
            with here.refusals_as_notices():
                use(file.getvalue(), file.name)

    field(
        st.file_uploader,
        label,
        name,
        [] if several else None,  # What it reports when empty. With any other value, each draw would replace it.
        take,
        type=extension,
        max_upload_size=most_mib,
        accept_multiple_files=several,
    )


def button(label: str, action: Callable[[], object], **options: Any) -> None:
    """Its action follows every edit that was made before the click. What it refuses becomes a notice."""
    st.button(label, on_click=tab.current().clicks.append, args=[action], **options)

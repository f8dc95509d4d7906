"""Hands scripts and files to the browser. Both are registered once per server."""

import functools
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.components.v1 import declare_component


@functools.cache
def _component(runtime: object, name: str, script: str) -> Any:
    return st.components.v2.component(name, html=f'<div class="{name}"></div>', js=script, isolate_styles=False)


@functools.cache
def _served(runtime: object, path: Path) -> str:
    # Declaring a component's folder is how Streamlit is asked to serve files from anywhere.
    return f"component/{declare_component(path.stem.replace('.', '_'), path=path.parent).name}/{path.name}"


def component(name: str, script: str) -> Any:
    return _component(st.runtime.get_instance(), name, script)


def served(path: Path) -> str:
    """The URL of a file. Its whole folder becomes readable."""
    return _served(st.runtime.get_instance(), path)

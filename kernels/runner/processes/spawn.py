"""Starts this package's helper processes."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_BOOT = str(Path(__file__).parents[2] / "boot.py")


def spawn(
    module: str, *arguments: str, python: str = sys.executable, env: Mapping[str, str] = os.environ, **pipes: Any
) -> "subprocess.Popen[bytes]":
    """Detached from the terminal, so that Ctrl-C reaches only the process that can tidy up."""
    return subprocess.Popen(
        [python, "-P", _BOOT, module, *arguments],  # -P keeps the script's own folder off the import path.
        stdin=subprocess.PIPE,
        env={**env, "PYTHONUTF8": "1"},
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        **{"stdout": subprocess.DEVNULL, **pipes},
    )

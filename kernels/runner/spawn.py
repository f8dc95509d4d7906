"""Starts this package's helper processes."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_ROOT = Path(__file__).parents[2]


def spawn(module: str, *arguments: str, env: Mapping[str, str] = os.environ, **pipes: Any) -> "subprocess.Popen[bytes]":
    """Detached from the terminal, so that Ctrl-C reaches only the process that can tidy up."""
    path = os.pathsep.join(filter(None, [str(_ROOT), env.get("PYTHONPATH")]))
    return subprocess.Popen(
        # -P: a torch.py or a kernels folder in the user's working folder must not be imported.
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        env={**env, "PYTHONPATH": path, "PYTHONUTF8": "1"},
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        **{"stdout": subprocess.DEVNULL, **pipes},
    )

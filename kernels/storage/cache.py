"""Remembers facts about this machine for as long as its libraries, drivers and devices stay the same."""

import contextlib
import hashlib
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

from . import store
from .machine import describe_machine

_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ZE_AFFINITY_MASK",
    "DISPLAY",
    "VK_ICD_FILENAMES",
    "TI_VISIBLE_DEVICE",
    "PYTHONPATH",
    "CXX",
)
# Not every driver update can be seen from here.
_KEPT_SECONDS = 7 * 86_400


class MachineCache:
    def __init__(self) -> None:
        self._signature = [
            sys.executable,
            describe_machine().model_dump(),
            [os.environ.get(name) for name in _VARIABLES],
        ]

    def _path(self, key: object) -> Path:
        digest = hashlib.sha256(json.dumps([self._signature, key]).encode()).hexdigest()
        return store.home() / "cache" / f"{digest[:24]}.json"

    def get(self, *key: object, kept_seconds: float = _KEPT_SECONDS) -> Any:
        with contextlib.suppress(OSError, ValueError):
            path = self._path(key)
            if time.time() - path.stat().st_mtime < kept_seconds:
                return json.loads(path.read_bytes())
        return None

    def put(self, value: object, *key: object) -> None:
        with contextlib.suppress(OSError):  # A store that cannot be written only costs time.
            path = self._path(key)
            path.parent.mkdir(parents=True, exist_ok=True)
            store.replace_file(path, json.dumps(value))


def forget_all() -> None:
    for path in (store.home() / "cache").glob("*.json"):
        with contextlib.suppress(OSError):
            path.unlink()

"""Judges a suite for the dashboard, in a process that ends with the server."""

import contextlib
import os
import sys
import threading

from ..common.errors import Refused
from ..runner.processes.spawn import spawn
from ..schema.suite import Asked
from ..storage import store, suites
from .judging import Judging


def start(asked: Asked) -> str:
    """Gives the suite's id. Raises Refused for folders or settings that cannot be used."""
    suite = Judging(asked).suite
    earlier = suites.find(suite.id)
    if not (earlier and earlier.state.active):
        process = spawn("suites.background", asked.model_dump_json())
        state = suite.state.model_copy(update={"owner": store.identity(process.pid)})
        suites.save((earlier or suite).model_copy(update={"state": state}))
        threading.Thread(target=process.communicate, daemon=True).start()
    return suite.id


def main() -> None:
    parent = os.getppid()
    with contextlib.suppress(Refused):  # The suite's state has the cause.
        Judging(Asked.model_validate_json(sys.argv[1])).carry_out(abandoned=lambda: os.getppid() != parent)

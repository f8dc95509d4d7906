"""Which worker each line runs in. A line that needs its own gets one, for the rest of the run."""

import dataclasses
import re
from collections.abc import Mapping

from ..backend import Backend
from ..model.messages import WorkerSetup
from ..model.request import Line
from ..subjects import Subject
from .pool import Pool
from .remote import THREAD_VARIABLES

_SECRET = re.compile("(^|_)(KEY|TOKEN|SECRET|PASSWORD|CREDENTIALS?)(_|$)")


class Isolation:
    def __init__(self, pool: Pool, subject: Subject) -> None:
        self._pool, self._subject = pool, subject
        self._found: dict[Line, Mapping[str, str]] = {}

    def _asked(self, line: Line) -> tuple[int | None, Mapping[str, str]] | None:
        return self._subject.own_worker((line.variant, Backend.parse(line.backend).framework))

    def setup(self, line: Line) -> WorkerSetup:
        usual, asked = self._pool.usual(line.backend), self._asked(line)
        if asked is None and line not in self._found:
            return usual
        threads, env = asked or (None, {})
        env = {**env, **self._found.get(line, {})}
        # An adapter sets its framework's threads itself, which would override such a variable.
        counts = [int(env[name]) for name in THREAD_VARIABLES if env.get(name, "").isdecimal() and int(env[name])]
        threads = threads or min(counts, default=usual.threads)
        return dataclasses.replace(usual, threads=threads, env=tuple(env.items()), only_for=line.variant)

    def isolate(self, line: Line, env: Mapping[str, str]) -> None:
        """Its code changed the process. Variables that it set are there from the start, as most must be to count."""
        self._pool.dismiss(self.setup(line))
        self._found[line] = env
        self._pool.worker(self.setup(line))

    def was_found(self, line: Line) -> bool:
        return line in self._found

    def ran_with(self, line: Line, changed: Mapping[str, str]) -> dict[str, str]:
        """What its worker was started with, beyond the run's settings, and then what its code `changed`."""
        setup = self.setup(line)
        threads = {"threads": str(setup.threads)} if setup.threads != self._pool.usual(line.backend).threads else {}
        settings = {**threads, **dict(setup.env), **changed}
        return {name: "hidden" if _SECRET.search(name) else value[:200] for name, value in settings.items()}

"""Which worker each line runs in. A line that needs its own gets one, for the rest of the run."""

import dataclasses
from collections.abc import Mapping

from ..backend import Backend
from ..hardware.resources import THREAD_VARIABLES
from ..model.messages import WorkerSetup
from ..model.units import Params
from ..model.variables import shown_settings
from ..request import Line
from ..subjects import Subject
from .processes.pool import Pool


class Isolation:
    def __init__(self, pool: Pool, subject: Subject) -> None:
        self._pool, self._subject = pool, subject
        self._found: dict[Line, Mapping[str, str]] = {}
        self._restarted: set[Line] = set()
        self._params: Params = {}

    def begin(self, params: Params) -> None:
        """A setup that reads an axis may ask for something else at this case, so its worker must forget the last."""
        moved = {axis for axis, value in self._params.items() if params.get(axis) != value}
        self._params, self._restarted = params, set()
        for setup in [each for each in self._pool.workers if each.only_for]:
            if moved & self._subject.setup_reads((setup.only_for, Backend(setup.backend).framework)):
                self._pool.dismiss(setup)
                if (line := Line(setup.only_for, Backend(setup.backend))) in self._found:
                    self._found[line] = {}

    def follows_the_case(self, line: Line) -> bool:
        """Whether coming back to a case may mean starting its worker again."""
        reads = self._subject.setup_reads(line.written)
        return bool(self.setup(line).only_for and reads & self._params.keys())

    def _asked(self, line: Line) -> tuple[int | None, Mapping[str, str]] | None:
        return self._subject.own_worker(line.written)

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
        self._found[line] = {**self._found.get(line, {}), **env}
        self._restarted.add(line)
        self._pool.worker(self.setup(line))

    def was_restarted(self, line: Line) -> bool:
        """At this case. Once is enough, or a variable that holds the time would restart it for ever."""
        return line in self._restarted

    def ran_with(self, line: Line, changed: Mapping[str, str]) -> dict[str, str]:
        """What its worker was started with, beyond the run's settings, and then what its code `changed`."""
        setup = self.setup(line)
        threads = {"threads": str(setup.threads)} if setup.threads != self._pool.usual(line.backend).threads else {}
        settings = {**threads, **dict(setup.env), **changed}
        return {name: value[:200] for name, value in shown_settings(settings, dict(setup.env)).items()}

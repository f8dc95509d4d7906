"""Takes the lines of one case through the check, and has the reference studied whenever a worker asks for that."""

import contextlib
import time
from typing import Any

from ..model.messages import PASS, runs_backward
from ..model.units import Params
from ..records import ResultFacts
from ..request import Line
from ..worker.check.trials import PROBES
from .case_workers import CaseWorkers
from .processes.remote import Failed

Probed = set[tuple[Line, tuple]]
"""Each line with the kinds of case at which it has been tried on further inputs."""
# At another size a line is tried again only if its check took less than this.
_CHEAP_SECONDS = 0.02
_BLOCK = 8
# A call may take so many times as long there.
_IN_FLOAT64 = 3
# Code may never end on values that it was not written for. It gets this many times its check's time, and some more.
_PATIENCE, _LEAST_PATIENCE_SECONDS = 20, 10


def _kind_of(params: Params) -> tuple:
    """Sizes are alike, except that a kernel may drop the tail of one that its blocks do not divide."""
    others = (value for axis, value in params.items() if axis != PASS)
    return runs_backward(params), *(value % _BLOCK == 0 if type(value) is int else value for value in others)


class Checking:
    def __init__(self, workers: CaseWorkers, reference: Line | None) -> None:
        self._workers, self._states, self.reference = workers, workers.states, reference
        self._seconds: dict[Line, float] = {}

    @property
    def seconds(self) -> float:
        return sum(self._seconds.values())

    def _take(self, line: Line, found: dict[str, Any]) -> None:
        state = self._states[line]
        state.error = found.pop("error", state.error)
        state.peak_bytes = found.pop("peak_bytes", state.peak_bytes)
        if (reason := found.pop("approximate", None)) and found["least_tolerance"] > (state.facts.least_tolerance or 0):
            state.approximate = reason
        else:
            found.pop("least_tolerance", None)
        state.facts = ResultFacts(**state.facts.model_dump() | found)

    def _ask(self, line: Line, command: str, limit: float, **arguments: Any) -> bool:
        """False if studying the reference has ended this line's worker, and with it the step."""
        workers, reference = self._workers, self.reference or line
        worker = workers.holds(line)
        found = workers.ask(line, command, limit, variant=line.variant, **arguments)
        while trial := found.get("study"):
            patience = self._limit(reference) if trial in PROBES else _IN_FLOAT64 * workers.check_limit(reference)
            with contextlib.suppress(Failed):  # The line is then judged on what is known.
                workers.ask_afresh(reference, "study", patience, trial=trial)
            if workers.holds(line) is not worker:
                return False
            found = workers.ask(line, "resume", limit)
        self._take(line, found)
        return True

    def qualify(self, line: Line, is_thorough: bool) -> None:
        """Without `is_thorough`, on the first draw alone: it has been through the rest at an earlier visit."""
        workers, state, is_reference = self._workers, self._states[line], line == self.reference
        is_timed = not line.backend.why_untimed  # An interpreter is slow, and can win nothing.
        about = {"is_reference": is_reference, "is_thorough": is_thorough and is_timed}
        for _ in range(3):  # A study is tried once on each draw.
            workers.first_call(line)
            start = time.perf_counter()
            if self._ask(line, "check", workers.check_limit(line), **about):
                break
        else:
            raise Failed("crashed", "Its worker ended during the check. Use a smaller size.")
        self._seconds[line] = time.perf_counter() - start
        state.notes = workers.ask(line, "notes")
        if state.facts.changes_inputs or state.facts.setup_changes_inputs or state.facts.returns_early:
            workers.place_afresh(line)
        if is_reference and is_thorough:
            with contextlib.suppress(Failed):  # Not all code runs in float64.
                self._take(line, workers.ask(line, "widen", _IN_FLOAT64 * workers.check_limit(line)))

    def _limit(self, line: Line) -> float:
        return _LEAST_PATIENCE_SECONDS + _PATIENCE * (
            self._seconds.get(line, 0) + (self._states[line].first_call_s or 0)
        )

    def _probe(self, line: Line) -> None:
        workers, state = self._workers, self._states[line]
        try:
            for _ in PROBES:  # The reference is asked about each once.
                workers.load(line)
                if self._ask(line, "probe", self._limit(line), facts=state.facts.model_dump() | {"error": state.error}):
                    state.notes += workers.ask(line, "notes")
                    break
        except Failed as failure:
            if failure.outcome == "wrong" or not self.reference:
                raise
            state.facts.fails_on = [f"negated or scaled inputs, where its outcome was {failure.outcome}"]
        finally:
            workers.place_afresh(line)

    def probe(self, lines: list[Line], params: Params, probed: Probed) -> None:
        """Another size shows much the same, so a line that has been tried at one is spared unless that is cheap."""
        kind = _kind_of(params)
        states = {line: self._states[line] for line in lines if not line.backend.why_untimed}
        checked = [line for line, state in states.items() if not state.failure and state.facts.check == "passed"]
        is_cheap = self.seconds < _CHEAP_SECONDS * len(self._seconds)
        due = [line for line in checked if is_cheap or states[line].approximate or (line, kind) not in probed]
        probed |= {(line, kind) for line in due}
        for line in due:
            self._workers.attempt(line, self._probe)

    def review(self, line: Line, is_first: bool) -> None:
        """After a visit, while it is as its last batch left it."""
        workers, state = self._workers, self._states[line]
        workers.build(line, warm=True)
        about = {"facts": state.facts.model_dump(), "call_seconds": state.pace.call_seconds, "is_first": is_first}
        try:
            self._ask(line, "review", workers.check_limit(line), **about)
        except Failed as failure:
            if failure.outcome != "wrong":
                raise
            workers.place_afresh(line)
            state.later_failure, state.facts.answer_changes = failure, True

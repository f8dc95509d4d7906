"""Takes a suite from where it stands to its end. Each verdict is stored as it comes, so a kill loses one problem."""

import os
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from ..analysis import suite as analysis
from ..analysis.result import Result
from ..common import units
from ..common.errors import Refused
from ..runner.planning import header, plan
from ..runner.processes.pool import Pool
from ..runner.runner import carry_out
from ..schema.records import State, Status
from ..schema.request import Request
from ..schema.suite import Asked, Problem, Suite, Verdict
from ..storage import store, suites
from . import cluster, finding
from .cluster import Sent


def _stands(problem: Problem) -> bool:
    return bool(problem.verdict and not problem.verdict.was_cut_short and problem.run and store.find(problem.run))


def _forget_unfinished(earlier: Suite | None) -> None:
    """A run that a kill cut short would stand in History beside the one that replaces it."""
    for problem in earlier.problems if earlier else ():
        folder = store.find(problem.run) if problem.run and not problem.verdict else None
        if folder and not folder.notes().note:
            folder.delete()


class Judging:
    def __init__(self, asked: Asked, label: str = "", on_progress: Callable[[Suite], object] = lambda _: None) -> None:
        """Raises Refused for folders or settings that cannot be used."""
        found, strays = finding.find(asked)
        Request.of(**asked.settings)
        self._found, self._on_progress = {each.name: each for each in found}, on_progress
        title = label or f"{Path(asked.candidates).name} on {Path(asked.problems).name}"
        state = State(status="waiting", message="Starting", owner=store.identity(os.getpid()))
        suite_id, now = suites.id_of(asked), datetime.now(UTC)
        self.suite = Suite(id=suite_id, created=now, title=title, asked=asked, state=state, without_a_problem=strays)
        self._label = label
        self._unreadable: dict[str, int] = {}
        self._due, self._began = 0, 0.0

    def _resume(self) -> None:
        earlier, suite = suites.find(self.suite.id), self.suite
        _forget_unfinished(earlier)
        kept = {(each.name, each.digest): each for each in earlier.problems if _stands(each)} if earlier else {}
        for name, found in self._found.items():
            new = Problem(name=name, digest=found.digest(), candidates=len(found.candidates))
            suite.problems.append(kept.get((name, new.digest), new))
        if earlier:
            suite.created, suite.title = earlier.created, self._label or earlier.title
            count = sum(bool(each.verdict) for each in suite.problems)
            self._report("running", f"Keeping the earlier verdicts on {units.counted(count, 'unchanged problem')}")

    def _report(self, status: Status, message: str = "") -> None:
        problems = self.suite.problems
        progress = sum(bool(each.verdict) for each in problems) / len(problems)
        self.suite.state = State(status=status, message=message, progress=progress, owner=self.suite.state.owner)
        suites.save(self.suite)
        self._on_progress(self.suite)

    def _report_judging(self, what: str) -> None:
        problems = self.suite.problems
        left = sum(not each.verdict for each in problems)
        told = [what, f"{len(problems) - left} of {len(problems)} done"]
        if 0 < left < self._due:
            told.append(f"{units.roughly(left * (time.perf_counter() - self._began) / (self._due - left))} left")
        self._report("running", " · ".join(told))

    def _prepared(self) -> Iterator[tuple[Problem, Request]]:
        """The problems that need a run. Any other gets its verdict here."""
        for problem in (each for each in self.suite.problems if not each.verdict):
            try:
                if not problem.candidates:
                    raise Refused(analysis.NO_CANDIDATE)
                request, self._unreadable[problem.name] = self._found[problem.name].request(self.suite.asked)
                if request.candidates:
                    plan.complete(request)
                    yield problem, request
                else:
                    problem.verdict = Verdict(rejections={analysis.UNREADABLE: problem.candidates})
            except Refused as refusal:
                problem.verdict = Verdict(why_not_judged=str(refusal))

    def _settle(self, problem: Problem, folder: store.RunFolder) -> None:
        problem.run = folder.id
        problem.verdict = analysis.verdict(Result(folder.read()), self._unreadable[problem.name])

    def _run_label(self, problem: Problem) -> str:
        return f"{problem.name} in {self.suite.title}"

    def _here(self, due: list[tuple[Problem, Request]], should_stop: Callable[[], bool]) -> None:
        with Pool() as pool:
            for problem, request in due:
                folder = header.open_run(header.describe(request), label=self._run_label(problem))
                problem.run = folder.id
                self._report_judging(f"Judging {problem.name}")

                def follow(state: State) -> None:
                    if state.status == "waiting":
                        self._report_judging(state.message)

                carry_out(pool, folder, on_progress=follow, abandoned=should_stop)
                if folder.state().status in ("stopped", "interrupted"):
                    raise KeyboardInterrupt
                self._settle(problem, folder)

    def _on_ray(self, due: list[tuple[Problem, Request]], address: str, should_stop: Callable[[], bool]) -> None:
        problems = {problem.name: problem for problem, _ in due}
        sent = [Sent(problem.name, request, self._found[problem.name].helpers) for problem, request in due]
        self._report_judging("Judging on the cluster")
        for name, run in cluster.judge(address, sent, should_stop):
            if isinstance(run, str):
                problems[name].verdict = Verdict(why_not_judged=run)
            else:
                run.notes.label = self._run_label(problems[name])
                self._settle(problems[name], store.create(run))
            self._report_judging("Judging on the cluster")

    def carry_out(self, ray_address: str = "", abandoned: Callable[[], bool] = lambda: False) -> Suite:
        def should_stop() -> bool:
            return suites.stop_asked(self.suite.id) or abandoned()

        with suites.judged_alone(self.suite.id):
            self._resume()
            try:
                due = list(self._prepared())
                self._due, self._began = len(due), time.perf_counter()
                if due and ray_address:
                    self._on_ray(due, ray_address, should_stop)
                elif due:
                    self._here(due, should_stop)
                self._report("done")
            except KeyboardInterrupt:
                self._report("stopped")
            except Refused as refusal:
                self._report("failed", str(refusal))
                raise
        return self.suite

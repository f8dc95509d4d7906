"""Carries out one task of a stored run, for the terminal and the dashboard alike, and records how it ended."""

import traceback
from collections.abc import Callable

from ..common.errors import Refused
from ..common.messages import Clock
from ..hardware import resources
from ..schema.records import State
from ..storage import store
from ..subjects import runs_code, subject_of
from .case import Case
from .explaining import explain
from .journal import Journal
from .measuring import measure
from .planning import environments
from .processes.handle import Failed, Stopped
from .processes.pool import Pool
from .processes.turns import measuring_turn, name_of
from .refining import add_samples, find_crossovers, retry_suspects
from .scheduler import Scheduler
from .searching import search

_TASKS = {"measure": measure, "more": add_samples, "crossover": find_crossovers, "explain": explain}


def _work(pool: Pool, journal: Journal, watched: bool) -> None:
    def before_timing(case: Case) -> None:
        if case.number or not case.is_hurried:  # Someone waits for those first points.
            journal.let_the_page_draw(pool)

    request = journal.header.request
    scheduler = Scheduler(pool, request, watched, before_timing)
    steps = [search if scheduler.subject.search and journal.task == "measure" else _TASKS[journal.task]]
    if journal.task == "measure":
        wanted = {
            find_crossovers: request.crossover,
            retry_suspects: "slower" in request.fail_if,
            explain: request.explain,
        }
        steps += [step for step in wanted if wanted[step]]
    if runs_code(request):  # It gets fresh workers, and leaves none behind.
        pool.dismiss(*pool.workers)
    journal.report("running", "Starting the frameworks")
    try:
        for step in steps:
            step(scheduler, journal)
    except KeyboardInterrupt:
        pool.dismiss(*pool.workers)  # One of them may be in the middle of a call.
        raise
    finally:
        if runs_code(request):
            pool.dismiss(*pool.workers)
        pool.rest()


def carry_out(
    pool: Pool,
    folder: store.RunFolder,
    task: store.Task = "measure",
    on_progress: Callable[[State], object] = lambda _: None,
    abandoned: Callable[[], bool] = lambda: False,
    watched: bool = False,
) -> None:
    """Leaves the truth in the run's status, and raises Refused only if even that cannot be written.

    `watched` says that a dashboard follows the run.
    """
    journal = Journal(folder, task, on_progress, watched)
    request, report = journal.header.request, journal.report
    pythons = [python.path for python in environments.pythons(request)]
    threads, device_clock = request.threads or resources.usable_cores(), request.clock is Clock.DEVICE
    pool.configure(threads, request.tf32, device_clock, pythons, subject_of(request).own_defaults)
    pool.should_stop = lambda: folder.stop_asked() or abandoned()
    try:
        with measuring_turn(f"{name_of(folder)} to end", pool.should_stop, lambda told: report("waiting", told)):
            _work(pool, journal, watched)
        journal.progress = 1
        report("done")
    except (Stopped, KeyboardInterrupt):
        report("interrupted" if abandoned() else "stopped")
    except (Refused, Failed) as refusal:
        report("failed", str(refusal))
    except Exception as error:
        folder.log("The run failed", traceback.format_exc())
        report("failed", f"{type(error).__name__}: {error}. The traceback is in {folder.log_path}.")

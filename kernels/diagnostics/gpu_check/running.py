"""Takes the steps in turn. None can end the others, by failing or by taking too long."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ...common.errors import Refused
from ...runner.processes.handle import Stopped
from ...runner.processes.pool import Pool
from ...schema.backend import NAMES, Backend
from ..selfcheck import Check
from .report import Report
from .steps import STEPS, Acceptance, Step


def _wanted(backends: Sequence[str]) -> dict[Backend, bool]:
    named = [Backend.parse(name) for name in backends]
    if on_cpu := [backend for backend in named if backend.device == "cpu"]:
        raise Refused(f"{on_cpu[0]} is no GPU backend. Check it with selfcheck.")
    on_gpus = [backend for backend in NAMES if backend.device != "cpu"]
    covered = [each for each in on_gpus if not named or any(backend.covers(each) for backend in named)]
    return dict.fromkeys(covered, False) | {backend: True for backend in named if backend.device}


def _checks(step: Step, run: Acceptance, deadline: float) -> Iterator[Check]:
    run.is_late = lambda: time.monotonic() > deadline
    try:
        yield from step.checks(run)
    except Stopped:
        yield Check("", "The rest of this step", "unfinished", "Its time ran out. Give it more with --minutes.")
    except Exception as error:
        reason = str(error) if isinstance(error, Refused) else f"{type(error).__name__}: {error}"
        yield Check("", "The rest of this step", "fail", reason)
    finally:
        run.pool.dismiss(*run.pool.workers)


def gpu_check(
    folder: Path, backends: Sequence[str], short: bool, seconds: float, on_check: Callable[[Check], object]
) -> Report:
    wanted, began = _wanted(backends), time.monotonic()
    report = Report(folder)
    try:
        with Pool() as pool:
            run = Acceptance(pool, wanted, short, report.keep)
            for step in STEPS:
                for check in _checks(step, run, began + step.ends_by * seconds):
                    report.add(step.title, check)
                    on_check(check)
        report.ending = ""
    except KeyboardInterrupt:
        report.ending = "It was stopped."
        raise
    finally:
        report.save()
    return report

"""Carries out a stored run, for the terminal and the dashboard alike."""

import traceback
from collections.abc import Callable

from ..hardware import resources
from ..model.errors import Refused
from ..records import State
from ..storage import store
from ..subjects import runs_code
from .context import Context
from .explaining import explain
from .measuring import measure
from .planning import environments
from .processes.pool import Pool
from .processes.remote import Failed, Stopped
from .processes.turns import measuring_turn, name_of
from .refining import add_samples, find_crossovers, retry_suspects


class Runner:
    def __init__(
        self,
        pool: Pool,
        folder: store.RunFolder,
        task: store.Task = "measure",
        on_progress: Callable[[State], object] = lambda _: None,
        abandoned: Callable[[], bool] = lambda: False,
        watched: bool = False,
    ) -> None:
        """`watched` says that a dashboard follows the run."""
        self._context, self._abandoned = Context(pool, folder, task, on_progress, watched), abandoned

    def _should_stop(self) -> bool:
        return self._context.folder.stop_asked() or self._abandoned()

    def run(self) -> None:
        """Leaves the truth in the run's status. Raises Refused only if even that cannot be written."""
        context = self._context
        request, pool, folder, report = context.request, context.pool, context.folder, context.report
        pythons = [python.path for python in environments.pythons(request)]
        pool.configure(request.threads or resources.usable_cores(), request.tf32, request.clock == "device", pythons)
        pool.should_stop = self._should_stop
        try:
            with measuring_turn(f"{name_of(folder)} to end", self._should_stop, lambda told: report("waiting", told)):
                try:
                    self._work()
                except KeyboardInterrupt:
                    pool.dismiss(*pool.workers)  # One of them may be in the middle of a call.
                    raise
                finally:
                    if runs_code(request):
                        pool.dismiss(*pool.workers)
                    pool.rest()
            context.progress = 1
            report("done")
        except (Stopped, KeyboardInterrupt):
            report("interrupted" if self._abandoned() else "stopped")
        except (Refused, Failed) as refusal:
            report("failed", str(refusal))
        except Exception as error:
            folder.log("The run failed", traceback.format_exc())
            report("failed", f"{type(error).__name__}: {error}. The traceback is in {folder.log_path}.")

    def _work(self) -> None:
        context = self._context
        if runs_code(context.request):  # It gets fresh workers, and leaves none behind.
            context.pool.dismiss(*context.pool.workers)
        context.report("running", "Starting the backends")
        steps = {"measure": measure, "more": add_samples, "crossover": find_crossovers, "explain": explain}
        steps[context.task](context)
        if context.task == "measure" and context.request.crossover:
            find_crossovers(context)
        if context.task == "measure" and "slower" in context.request.fail_if:
            retry_suspects(context)
        if context.task == "measure" and context.request.explain:
            explain(context)

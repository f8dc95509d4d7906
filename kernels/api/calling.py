"""`race`, `speed_up`, `load` and what they return."""

import contextlib
import html
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ..analysis import gate, recipes, tuning
from ..analysis.cautions import warnings
from ..analysis.headline import headline
from ..analysis.result import Result
from ..report import figures, tables, terminal, text
from ..report.frame import frame
from ..runner import racing
from ..runner.processes.pool import Pool
from ..schema.records import State
from ..schema.request import Request
from ..storage import store
from . import asking, sending

if TYPE_CHECKING:
    from pandas import DataFrame
    from plotly.graph_objects import Figure


class Race:
    """A run's result."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self.run = result.header.run
        self.headline = headline(result)
        self.recipes = [recipe.as_json() for recipe in recipes.recipes(result)]
        self.layers = recipes.layers_json(result)
        self.tuned = [
            {"variant": point.line.variant, "params": point.params, **point.tuned.as_json()}
            for point in result.points
            if point.tuned
        ]

    @property
    def frame(self) -> "DataFrame":
        """One row a point: each axis, variant, backend, outcome, median_s, ratio, verdict and more."""
        return frame(self._result).reset_index(drop=True)

    def figure(self, name: str = "") -> "Figure":
        """A chart by its name on the page, such as latency, speed-up, memory or error. Without one, the opening one."""
        return figures.figure(self._result, name)

    def _sentences(self) -> list[str]:
        failed = [f"{self._result.name(line)} {how}" for line, how in tables.first_failures(self._result).items()]
        return [
            self.headline,
            *failed,
            *tables.approximations(self._result),
            *(told for line in tuning.lines(self._result) for told in tuning.account(self._result, line)),
            *(f"{each.message} {each.remedy}" for each in warnings(self._result)),
        ]

    def __repr__(self) -> str:
        return "\n".join(self._sentences())

    def _html(self) -> str:
        first, *rest = map(text.prose_html, self._sentences())
        return f"<p><b>{first}</b></p>" + "".join(f"<p>{each}</p>" for each in rest)

    def _repr_html_(self) -> str:
        """For notebooks other than IPython's."""
        return self._html() + (self.figure().to_html(full_html=False) if self._result.timed else "")

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display({"text/plain": repr(self), "text/html": self._html()}, raw=True)
        if self._result.timed:
            display(self.figure())


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[State], object]]:
    if "ipykernel" not in sys.modules:
        with terminal.progress_bar() as bar:
            yield bar.follow
        return
    from IPython.display import display

    shown = display({"text/plain": "Starting"}, raw=True, display_id=True)

    def follow(state: State) -> None:
        bar = f'<progress value="{state.progress:.2f}"></progress> {html.escape(state.message)}'
        if shown:
            shown.update({"text/plain": state.message, "text/html": bar if state.active else ""}, raw=True)

    yield follow


def race(functions: Any, inputs: Any = (), axes: Mapping[str, Any] | None = None, **options: Any) -> Race:
    """Race functions or modules, each in a worker process and checked against the first.

    functions: a dict from a name to each, or to a pair of it and its framework.
    inputs: a function of the axes that gives a tuple of arguments or a dict of keywords.
    axes: each axis's values. Every axis with several is swept.
    options: the flags of `run`, such as budget, threads, backend, python and fail_if, and title, check, tolerance,
        compare, grad and host as in a comparison file. tolerance may be a dict from a name to that function's own,
        and compare a function of the result. setup is a dict from a name to a function of the axes, which is not timed,
        and whose result is that function's first argument. tune is a dict from a name to that function's parameters,
        each with its values, which it gets as keywords. where is one from a name to an expression that narrows them.
    """
    variants = asking.named(functions)
    request, raced = asking.request_of(variants, inputs, axes or {}, options), [each for each, _ in variants.values()]
    further = {"compare": options.get("compare"), "setups": asking.setups(variants, options)}
    return _carry_out(request, options.get("label", ""), raced, inputs, **further)


def speed_up(
    model: Any,
    inputs: Any = (),
    axes: Mapping[str, Any] | None = None,
    *,
    examples: Any = None,
    score: Any = None,
    call: Any = None,
    loss: Any = None,
    get_optimizer: Any = None,
    **options: Any,
) -> Race:
    """Race a model against the speed-ups that apply to it, and give recipes. The model is left as it is.

    model: a torch module, or an object that holds some, such as a pipeline.
    inputs: its arguments as a tensor, a tuple or a dict of keywords, or a function of the axes that gives them.
    axes: each axis's values. {"pass": "step"} asks for a training step, and "both" for one without the update.
    examples: real batches in place of inputs, each in that form: a list, a generator or a DataLoader.
    score: a function of a model that gives a number, such as its accuracy. Higher is better.
    call: what is timed and checked, as a function of the model and the inputs, such as one that calls generate.
    loss, get_optimizer: for a training step, a function of the model and the inputs, and one of the model.
    options: the flags of `run`, such as budget, threads, explain, max_memory and max_score_drop.
    """
    examples = asking.taken(examples)
    functions = {"score": score, "call": call, "loss": loss, "get_optimizer": get_optimizer}
    request = asking.request_for_a_model(model, inputs, axes or {}, options, functions)
    return _carry_out(request, options.get("label", ""), [model], inputs, examples=examples, **functions)


def _carry_out(request: Request, label: str, raced: list[Any], inputs: Any, **further: Any) -> Race:
    with Pool() as pool, _progress() as on_progress:
        sending.send(pool.scratch, raced, inputs, bool(request.pythons), **further)
        result = racing.race(request, pool, on_progress, label)
    if result.run.state.status == "stopped":
        raise KeyboardInterrupt(f"Stopped. kernelrace.load({result.header.run!r}) has what was measured.")
    if failures := gate.of_a_run(result).failures:
        raise AssertionError("\n".join([*failures, f"The run is {result.header.run}."]))
    if result.run.state.status == "failed":
        raise RuntimeError(result.run.state.message)
    return Race(result)


def load(run: str) -> Race:
    """A stored run, by its id or as latest."""
    return Race(Result(store.named(run).read()))

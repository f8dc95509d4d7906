"""Results for a terminal. Nothing that a user wrote is read as markup."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from ..analysis import gate, tuned_code, tuning
from ..analysis import suite as suites
from ..analysis.account import finding
from ..analysis.cautions import warnings
from ..analysis.headline import headline
from ..analysis.recipes import recipes
from ..analysis.result import Result
from ..analysis.why import why
from ..schema.records import State
from ..schema.suite import Suite
from . import real_calls, recipe_captions, suite_view, tables, text, tuning_view, why_view
from .naming import captions

# Below this a table loses its least needed columns rather than folding every cell.
_WIDE = 150
_SPARE_COLUMNS = ("First call",)


def _console() -> Console:
    console = Console(highlight=False)
    return console if console.is_terminal else Console(highlight=False, width=200)


def say(message: str, style: str = "") -> None:
    _console().print(Text(text.terminal(message), style), soft_wrap=True)


def say_waits(message: str, share: float | None) -> None:
    """In place of a progress bar, for a command that prints as it goes."""
    if share is None:
        say(message, "dim")


def show_table(rows: list[tables.Row]) -> None:
    if rows:
        table = Table(box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
        for name in rows[0]:
            table.add_column(Text(text.terminal(name)), overflow="fold")
        for row in rows:
            table.add_row(*(Text(text.terminal(cell)) for cell in row.values()))
        _console().print(table)


def show_unconfirmed(answer: gate.Answer) -> None:
    for doubt in answer.unconfirmed:
        say(f"Not confirmed, so it fails nothing: {doubt}", "yellow")


def show_result(result: Result) -> None:
    say(f"{result.title}: {captions(result)[0]}")
    say(result.how_it_ran(), "dim")
    show_table(tables.variants(result))
    spare = _SPARE_COLUMNS if _console().width < _WIDE else ()
    show_table([{name: cell for name, cell in row.items() if name not in spare} for row in tables.timings(result)])
    if note := tables.pairing_note(result):
        say(note, "dim")
    for told in tables.approximations(result):
        say(told)
    for case in result.measured_cases:
        show_table(real_calls.texts(result, case))
        if told := real_calls.outside(result, case):
            say(told)
    show_table(tables.means(result))
    show_table(tables.untimed(result))
    for line in tuning.lines(result):
        say(" ".join(tuning.account(result, line)) or f"No configuration of {result.name(line)} was chosen.", "bold")
        show_table(tuning_view.choices(result, line))
        show_table(tuning_view.failures(result, line))
        say(tuned_code.code(result, line))
    for case in sorted({point.case for point in result.timed if point.profile}):
        if reason := why(result, case):
            say(f"Why, at {result.grid.name(case)}: {reason}")
        for part in why_view.parts(result, case):
            say(part) if isinstance(part, str) else show_table(part)
        show_table(tables.explanations(result, case))
        show_table(tables.profiles(result, case))
        show_table(tables.layers(result, case))
    show_table(tables.ceilings(result))
    for recipe in recipes(result):
        say(recipe_captions.heading(result, recipe), "bold")
        say(
            f"{recipe_captions.about(result, recipe)} {recipe_captions.how_to_paste(recipe)}\n\n{recipe.entrant.source}"
        )
    for remark in tables.details(result):
        say(remark, "dim")
    for caution in warnings(result):
        say(f"Warning: {caution.message} {caution.remedy}", "yellow")
    if finding(result) != headline(result):
        say(finding(result))
    say(headline(result), "bold")
    show_unconfirmed(gate.of_a_run(result))
    say(f"Run {result.header.run}: {result.run.state.status}. {result.run.state.message}".strip(), "dim")


def show_suite(suite: Suite) -> None:
    rows = zip(suite_view.problems(suite), suite.problems, strict=True)
    show_table([row | {"Run": problem.run or ""} for row, problem in rows])
    show_table(suite_view.scores([suite]))
    if suite.without_a_problem:
        say(suite_view.strays(suite), "yellow")
    say(suites.headline(suite), "bold")
    resuming = " The same command resumes it." * (suite.state.status != "done")
    say(f"Suite {suite.id}: {suite.state.status}.{resuming} For each candidate's reason: show RUN", "dim")


@contextmanager
def progress_bar() -> Iterator["ProgressBar"]:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    # Redrawn only between cases, so that no thread competes with the kernels.
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, transient=True, auto_refresh=False, disable=not console.is_terminal
    ) as progress:
        yield ProgressBar(progress)


class ProgressBar:
    def __init__(self, progress: Progress) -> None:
        self._progress, self._task = progress, progress.add_task("Starting", total=1)

    def show(self, message: str, share: float | None) -> None:
        """A log shows no bar, so a wait, which has no share, is said in words."""
        self._progress.update(self._task, description=text.terminal(message), completed=share, refresh=True)
        if share is None and not self._progress.console.is_terminal:
            self._progress.console.print(message)

    def log(self, state: State) -> None:
        """For work that takes hours, whose steps a log should have too."""
        self.show(state.message, state.progress)
        if state.message and not self._progress.console.is_terminal:
            self._progress.console.print(Text(text.terminal(state.message)), soft_wrap=True)

    def follow(self, state: State) -> None:
        self.show(state.message, None if state.status == "waiting" else state.progress)

"""How a run is looked at: its baseline, its case and its chart. Links, slides and exports carry all three."""

from dataclasses import dataclass

from kernels.analysis.result import Result
from kernels.commands.links import Query
from kernels.common.errors import Refused
from kernels.report import charts, naming, why_view
from kernels.report.plotting import Chart
from kernels.storage.store import RunFolder

# A held axis may be called case, and has that key in a link to Explore.
_KEYS = {"baseline": "baseline", "at": "case", "view": "chart", "why": "explained"}


@dataclass
class View:
    """Each is empty until the user picks, and is passed over for a run that lacks it."""

    baseline: str = ""
    case: str = ""
    chart: str = ""
    explained: str = ""
    """The label of the line that the Why view sets beside its baseline."""

    @classmethod
    def taken_from(cls, link: Query) -> "View":
        """Its keys are removed from the link."""
        return cls(**{name: link.pop(key, [""])[-1] for key, name in _KEYS.items()})

    def query(self) -> Query:
        return {key: [value] for key, name in _KEYS.items() if (value := getattr(self, name))}


class Seen:
    """A stored run as one draw sees it."""

    def __init__(self, folder: RunFolder, chosen: View) -> None:
        self.folder, self.chosen, self.version = folder, chosen, folder.version()
        run = folder.read()
        try:
            self.result = result = Result(run, chosen.baseline)
        except Refused:
            self.result = result = Result(run)
        # By name, since finding a crossover renumbers them.
        self.cases = {result.grid.name(case): case for case in result.measured_cases}
        self.view = View()
        """What is really shown."""
        if result.timed:
            views, last = list(charts.views(result)), result.grid.name(result.timed[-1].case)
            wanted = (result.grid.find(name) for name in (chosen.case, run.notes.case) if name)
            self.view = View(
                result.baseline_choice(),
                next((result.grid.name(case) for case in wanted if case is not None and result.at(case)), last),
                next((name for name in (chosen.chart, run.notes.view) if name in views), views[0]),
                chosen.explained,
            )
        self.case = self.cases.get(self.view.case, 0)

    def figure(self) -> Chart | None:
        if self.view.chart == why_view.NAME:
            return why_view.chart(self.result, self.case, self.view.explained)
        return charts.views(self.result)[self.view.chart](self.case) if self.result.timed else None

    def file_name(self) -> str:
        return f"{naming.file_stem(self.result)}-{naming.slug(self.view.chart)}"

    def link(self, **more: str) -> Query:
        """To the run's own page."""
        return {"run": [self.folder.id], **self.chosen.query(), **{key: [value] for key, value in more.items()}}

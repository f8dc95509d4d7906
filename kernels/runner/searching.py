"""A model's first task: at each case, a tournament of its recipes or its candidates against the model as written."""

import importlib

from ..common.messages import AS_WRITTEN
from ..schema.records import Lineup
from ..schema.request import pick_line
from .case import Case
from .journal import Journal
from .measuring import start_backends
from .planning import plan
from .scheduler import Scheduler
from .tournament import Tournament


def search(scheduler: Scheduler, journal: Journal) -> None:
    request, subject, crew = scheduler.request, scheduler.subject, scheduler.crew
    rounds = importlib.import_module(f".searches.{subject.search}", __package__).rounds
    backends = start_backends(scheduler, journal)
    lines = plan.lineup(request, list(backends))
    baseline = pick_line(lines, request.baseline) if request.baseline else lines[0]
    staying = [line for line in lines if line.variant == AS_WRITTEN or subject.stays(line, baseline)]
    for number, params in enumerate(journal.grid.cases):
        case = Case(request, number, params, staying, lines[0])
        case.baseline = baseline if baseline in staying else lines[0]
        if not number:
            case.opening = [*backends.values(), Lineup(lines=lines, reference=lines[0], backward_reference=lines[0])]
        journal.report("running", f"Loading the model{journal.at(params)}")
        with crew.at(case):
            model = scheduler.survey(case, backends)
            tournament = Tournament(scheduler, journal, case, model=model)
            tournament.run(rounds(case, [line for line in lines if line not in staying], model, tournament.board))
            for line in (each for each in staying if crew.setup(each).only_for):
                crew.discard(line)

"""Gives each line of a case its configuration: the default, or the winner of a tournament among all that apply."""

from ..common import units
from ..schema.records import Entrant
from .case import Case, Entry
from .journal import Journal
from .planning import plan
from .processes.handle import Failed
from .scheduler import Scheduler
from .searches import configurations
from .tournament import Tournament


def _find_a_reference(scheduler: Scheduler, case: Case, entrants: list[Entrant]) -> None:
    """A tuned line that is the reference is checked against its own first configuration that works."""
    for entrant in entrants:
        case.reference, case.entries[entrant.line] = entrant.line, case.new_entry(entrant)
        scheduler.checking.check(case)
        if case.standing([entrant.line]):
            return


def _tune(scheduler: Scheduler, journal: Journal, main: Case, entry: Entry) -> None:
    entrants = configurations.entrants(main, entry.line)
    reference = None if main.reference == entry.line else main.reference
    case = Case(main.request.changed(stop_early=True), main.number, main.params, [], reference)
    case.opening, main.opening = main.opening, []
    if reference:
        case.entries[reference].point.configuration = main.entries[reference].point.configuration
    tournament = Tournament(scheduler, journal, case, tuned=entry.line)
    with scheduler.crew.at(case):
        if main.reference == entry.line:
            _find_a_reference(scheduler, case, entrants)
        tournament.run([entrants])
        if case.reference and not reference:
            scheduler.crew.discard(case.reference)
    main.modules |= case.modules
    board = tournament.board
    # A backend that gives no times has no leader, and nor has a field in which nothing fits the memory limit.
    chosen = board.leader or next(iter(board.sound), None) or board.smallest
    if chosen:
        entry.point.configuration = board.entrants[chosen].parameters
        return
    first, count = board.placings[entrants[0].line], units.counted(len(entrants), "configuration")
    told = f"None of its {count} works. With {units.settings(entrants[0].parameters)}: {first.reason}"
    entry.failure = Failed(first.outcome, told)


def configure(scheduler: Scheduler, journal: Journal, case: Case) -> None:
    """Before its first stay. The reference goes first, since the others are checked against it."""
    request = case.request
    for entry in case.standing(dict.fromkeys(filter(None, [case.reference, *case.lines]))):
        applying = plan.configurations_of(request, entry.line, case.params)
        entry.point.configuration = next(iter(applying), {})
        is_wanted = (request.tune or scheduler.subject.own_code) and entry.line in case.lines
        if applying and is_wanted:
            _tune(scheduler, journal, case, entry)

"""A model's candidates all enter at once."""

from collections.abc import Iterator

from ...analysis.tournament import Board
from ...common.model_facts import ModelFacts
from ...schema.records import Entrant
from ...schema.request import Line
from ...subjects import subject_of
from ..case import Case


def rounds(case: Case, lines: list[Line], model: ModelFacts | None, board: Board) -> Iterator[list[Entrant]]:
    yield list(map(subject_of(case.request).entrant, lines))

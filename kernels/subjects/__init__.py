"""What is raced: a built-in experiment or a user's comparison. Nothing outside this package asks which."""

from ..model.request import Request
from .comparison import ComparisonSubject
from .experiment import ExperimentSubject
from .interface import Subject


def subject_of(request: Request) -> Subject:
    return ComparisonSubject(request.comparison) if request.comparison else ExperimentSubject(request.experiment)

"""What is raced: an experiment, a comparison, Python functions, a model, or a model's candidates."""

from ..schema.request import Request
from .candidates import CandidatesSubject
from .comparison import ComparisonSubject
from .experiment import ExperimentSubject
from .functions import FunctionsSubject
from .interface import Subject
from .model import ModelSubject


def subject_of(request: Request) -> Subject:
    if request.model and request.candidates:
        return CandidatesSubject(request.model, request)
    if request.model:
        return ModelSubject(request.model, request.threads)
    if request.functions:
        return FunctionsSubject(request.functions)
    return ComparisonSubject(request.comparison) if request.comparison else ExperimentSubject(request.experiment)


def runs_code(request: Request) -> bool:
    """Naming an interpreter runs a program of the user's choice, just as their own code does."""
    return subject_of(request).own_code or bool(request.pythons)

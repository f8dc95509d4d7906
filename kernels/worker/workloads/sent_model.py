"""A Python caller's model at one case."""

from types import SimpleNamespace
from typing import Any

from .functions import EXAMPLES, INPUTS, OF_A_MODEL, Received, arguments, at_case
from .model import ModelWorkload


class SentModelWorkload(ModelWorkload):
    def _open(self) -> Any:
        received, params = Received(self.job), self.job.params

        def get_inputs() -> object:
            positional, keywords = arguments(received.get(INPUTS), params)
            return keywords or positional

        file = SimpleNamespace(Model=lambda: received.get("0"), get_inputs=get_inputs)
        if received.has(EXAMPLES):
            file.get_examples = lambda: at_case(received.get(EXAMPLES), params)
        for name in filter(received.has, OF_A_MODEL):
            setattr(file, name, received.get(name))
        return file


workload = SentModelWorkload

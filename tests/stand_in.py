"""Workers that run nothing, on a clock that moves only by what they are said to cost.

The runner above them is the real one, so a test of scheduling takes no time and never depends on the machine.
"""

import random
from collections import Counter
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

from kernels.common import messages
from kernels.common.messages import Batch, OneCall
from kernels.common.model_facts import Example, ModelFacts
from kernels.runner import checking, crew, journal, racing, sampling, scheduler, setting_up, tournament
from kernels.runner.processes.handle import Failed
from kernels.runner.processes.pool import Pool
from kernels.schema.backend import Backend
from kernels.schema.records import BackendFacts
from kernels.schema.request import Request

COMPILE_SECONDS = 10
MODEL = ModelFacts(
    device="cpu",
    dtype="float32",
    is_training=False,
    threads=2,
    kinds=["Linear", "Conv2d", "BatchNorm2d", "attention"],
    native_dtypes=["bfloat16", "float16"],
    packages=["torch.ao", "onnxruntime", "onnxscript", "export guards"],
    can_compile=True,
    has_object_inputs=False,
    weight_bytes=1,
    examples=[Example(0, "1", 1, 0)],
)


def model_with(sizes):
    """Its examples are vectors of these sizes."""
    examples = [Example(number, str(size), size, sizes.index(size)) for number, size in enumerate(sizes)]
    return replace(MODEL, examples=examples, has_given_examples=True)


@dataclass
class Call:
    """What a stand-in is asked the cost of."""

    name: str
    params: dict
    """The case's axes, and a configuration's parameters."""
    process: int
    """How many workers had held this line before."""
    size: int = 1
    """Of the model's example."""
    number: int = 0
    """How many single calls this worker had made of this line before."""


@dataclass(eq=False)
class StandIn:
    setup: messages.WorkerSetup
    pool: "StandIns"
    alive: bool = True
    opened: bool = True
    start_failure: None = None
    entered: dict = field(default_factory=dict)

    def __post_init__(self):
        self.backend = Backend(self.setup.backend)

    def facts(self):
        return BackendFacts(name=self.backend, available=True, device="stand-in")

    def _nothing(self):
        return None

    open = pause = resume = adopt_children = last_core = _nothing

    def cpu_seconds(self):
        return 0

    def _one_call(self, name, example):
        """`compile_key` gives what a line compiles for on an example, if it compiles."""
        pool, compiled = self.pool, self.compiled.setdefault(name, set())
        key = pool.compile_key(name, pool.model.examples[example])
        seconds = self._seconds(name, example) + COMPILE_SECONDS * (key is not None and key not in compiled)
        compiled |= {key} - {None}
        self.calls[name] += 1
        pool.now += seconds
        return OneCall(seconds, len(compiled))

    def _seconds(self, name, example=0):
        hosts = self.pool.hosts.setdefault(name, [])
        hosts += [self] * (self not in hosts)
        parameters = self.entered[name].parameters if name in self.entered else {}
        size = self.pool.model.examples[example].size
        cost = self.pool.cost(Call(name, self.job.params | parameters, hosts.index(self), size, self.calls[name]))
        if isinstance(cost, str):
            raise Failed(cost, f"It is {cost}.")
        return cost

    def _batch(self, turn):
        pool = self.pool
        luck = self.luck.get(turn.variant, 1) * pool.rng.lognormvariate(0, pool.noise)
        luck *= 3 if pool.rng.random() < pool.hiccups else 1
        each = tuple(self._seconds(turn.variant, example) * luck * turn.calls for example in self.examples)
        seconds = sum(each) / turn.calls
        pool.now += seconds * (turn.calls + turn.lead_in)
        pool.timed_seconds += seconds * turn.calls
        cost = seconds * (turn.calls + turn.lead_in)
        return Batch(turn.calls * len(each), sum(each), cost, None, each if each[1:] else ())

    def ask(self, message, timeout):
        self.pool.asked.append(message)
        self.pool.most_workers = max(self.pool.most_workers, len(self.pool.workers))
        match message:
            case messages.Load(job):
                self.job, self.entered, self.luck = job, {}, {}
                self.examples, self.compiled, self.calls = (0,), {}, Counter()
                self.pool.now += self.pool.loading
            case messages.Enter(name):
                self.entered[name] = message
            case messages.Build(name):
                self.luck[name] = self.pool.rng.lognormvariate(0, self.pool.placement)
            case messages.UseExamples(numbers):
                self.examples = numbers
            case messages.FirstCall(name):
                return self._one_call(name, 0).seconds
            case messages.CallOn(name, example):
                return self._one_call(name, example)
            case messages.WarmUp(name):
                return self._seconds(name), 10**6
            case messages.Time(turns):
                return list(map(self._batch, turns))
            case messages.Check(name, found, is_reference):
                found.facts.check = "reference" if is_reference else "passed"
                if name in self.pool.approximate:
                    found.error, found.facts.least_tolerance, found.approximate = 0.01, 0.01, "It is a little off."
                return messages.Step(found)
            case messages.Review(name, found):
                parameters = self.entered[name].parameters if name in self.entered else {}
                size = max(self.pool.model.examples[each].size for each in self.examples)
                found.peak_bytes = self.pool.peak(Call(name, self.job.params | parameters, 0, size))
                return messages.Step(found)
            case messages.Score(name):
                return self.pool.scores[name]
            case messages.Widen() | messages.Probe():
                return messages.Step(message.found)
            case messages.Survey():
                return self.pool.model
            case messages.ReportChanges():
                return messages.Changes(False, {}, {}, None, {})
            case messages.TimeEmptyCall():
                return 1e-7
            case messages.ListCompilerStops():
                return []
            case messages.ListPackages():
                return {}
        return None


class StandIns(Pool):
    """`cost` gives the seconds of a `Call`, or the outcome with which it fails. It may be a dict by name."""

    def __init__(self, monkeypatch, cost, approximate=(), seed=0, noise=0.003, placement=0, hiccups=0, loading=0):
        super().__init__()
        self.cost = (lambda call: cost[call.name]) if isinstance(cost, dict) else cost
        self.approximate, self.rng = approximate, random.Random(seed)
        self.noise, self.placement, self.hiccups = noise, placement, hiccups
        self.loading = loading
        self.peak, self.scores = lambda call: None, {}
        self.model, self.compile_key = MODEL, lambda name, example: None
        self.now = self.timed_seconds = self.most_workers = 0
        self.asked, self.hosts = [], {}
        for module in (checking, crew, journal, sampling, scheduler, setting_up, tournament):
            monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=lambda: self.now))

    def start(self, setup):
        return StandIn(setup, self)

    def end(self, worker):
        worker.alive = False

    def race(self, on_progress=lambda state: None, **fields):
        with self:
            result = racing.race(Request(**fields), self, on_progress)
        assert result.run.state.status in ("done", "stopped"), result.run.state.message
        return result

"""What a CPU can show of the CUDA paths: that no tensor is left on the wrong device."""

import dataclasses

import pytest
import torch
from torch._subclasses import fake_tensor
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from kernels import experiments
from kernels.common.findings import Found
from kernels.common.messages import AS_WRITTEN, TURN_FILE, Enter, Job
from kernels.diagnostics.selfcheck import small_cases
from kernels.draw import Draw
from kernels.experiment import call_with
from kernels.runner.planning import plan
from kernels.schema.backend import Backend
from kernels.schema.request import Request
from kernels.subjects import model_files, speedups, subject_of
from kernels.subjects.recipe import recipe
from kernels.worker.bench import Bench
from kernels.worker.main import open_adapter
from kernels.worker.values import placement, trees
from kernels.worker.workloads.workload import WrongResult
from tests.fake_card import fake_card
from tests.support import comparison, on_torch

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="A real card runs these in the other tests.")
# They pin memory, read values or ask for one of the card's own kernels, which takes a real one.
NEED_A_CARD = {"pinned", "non_blocking", "efficient", "cudnn", "flash"}
WITHOUT_GRADIENTS = {"out", "in_place"}


@pytest.fixture(autouse=True)
def torch_as_it_was():
    threads, flags = torch.get_num_threads(), (torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32)
    yield
    torch.set_num_threads(threads)
    torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = flags


def on_fake_tensors(experiment, variant, params):
    drawn = call_with(experiment.inputs, {**params, "draw": Draw(0, "float32")})

    def faked(array):
        return torch.empty(array.shape, dtype=torch.from_numpy(array.copy()).dtype, device="cuda")

    with fake_tensor.FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True):
        inputs = {
            name: each if name in experiment.on_host else placement.map_arrays(faked, each)
            for name, each in drawn.items()
        }
        harness = {"torch": torch, "xp": torch, "device": "cuda", "dtype": torch.float32, "as_input": lambda each: each}
        harness["empty"] = lambda shape: torch.empty(shape, device="cuda")
        return call_with(variant.build, params | inputs | harness)()


@pytest.mark.skipif(not torch.version.cuda, reason="Only a CUDA build of torch can index a fake CUDA tensor.")
def test_every_experiment_that_needs_no_values_stays_on_torchs_fake_card():
    ran = set()
    for experiment in experiments.registry().values():
        if experiment.name in ("transfer", "numpy-bridge", "numpy-dtypes", "scalar"):  # Theirs go to the host.
            continue
        for params in small_cases(experiment, 8):
            for variant in (each for each in experiment.variants if each.framework == "torch" and each.applies(params)):
                if variant.name not in NEED_A_CARD | {"gather_per_row", "view"}:
                    result = on_fake_tensors(experiment, variant, params)
                    assert {each.device.type for each in trees.leaves(result)} == {"cuda"}, variant.name
                    ran.add((experiment.name, variant.name))
    assert len(ran) > 60


class Stage:
    """The steps that a runner asks of workers, on the stand-in and in this process."""

    def __init__(self, folder, **fields):
        self.request, self.folder = plan.complete(Request(**fields)), folder
        self.adapter = open_adapter(Backend("torch:cuda").worker_setup(1))
        folder.mkdir(exist_ok=True)
        (folder / TURN_FILE).touch()
        self.first, self.recipes = self.bench(), {}

    def bench(self, only_for=""):
        request, subject = self.request, subject_of(self.request)
        about = subject.workload, subject.for_worker(only_for), request.grid().cases[0], request.dtype
        return Bench(self.adapter, Job(*about, seed=0, folder=str(self.folder), cache="warm", scratch=str(self.folder)))

    def facts(self, variant, is_reference=False):
        subject = subject_of(self.request)
        is_candidate, entrant = subject.is_candidate(variant), self.recipes.get(variant)
        bench = self.bench(variant) if is_candidate else self.first
        bench.workload.entered |= {variant: entrant} if entrant else {}

        def finish(step):
            while step.study_first:
                self.first.study(step.study_first)
                step = bench.resume()
            return step.found

        bench.place(0)
        bench.first_call(variant, lambda: None)
        found = finish(bench.check(variant, Found(), is_reference, True))
        found = finish(bench.widen(found) if is_reference else bench.probe(variant, found))
        bench.place(64)
        bench.build(variant, found.facts)
        return dataclasses.asdict(finish(bench.review(variant, found, 0.01, True)).facts)


@pytest.fixture
def card():
    with fake_card():
        yield


@pytest.mark.usefixtures("card")
@pytest.mark.parametrize("experiment", experiments.registry().values(), ids=list(experiments.registry()))
def test_every_torch_variant_passes_the_check_on_the_stand_in(experiment, tmp_path):
    found = {}
    for params in small_cases(experiment, 8):
        names = [each.name for each in experiment.variants if each.framework == "torch" and each.applies(params)]
        for name in set(names) - NEED_A_CARD - found.keys():
            passes = {"pass": "both"} if experiment.differentiable and name not in WITHOUT_GRADIENTS else {}
            found[name] = Stage(tmp_path, experiment=experiment.name, fixed=params | passes).facts(name)
    assert {each["check"] for each in found.values()} <= {"passed", "properties"}
    if experiment.name == "create":
        assert {name for name, each in found.items() if each["crosses_bus"]} == {"from_list", "host_then_move"}


@pytest.mark.usefixtures("card")
def test_a_users_training_step_is_checked_there_and_a_tensor_left_on_the_cpu_fails(tmp_path):
    inputs = "x = torch.randn(8, 4)\nnet = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))"
    codes = "net(x)", "net(x + 0)", "net(x) + torch.zeros(4)", "net(x) * 2"
    written = comparison(*map(on_torch, codes), inputs=inputs, axes={})
    stage = Stage(tmp_path, comparison=written, fixed={"pass": "both"})
    assert stage.facts("v0", is_reference=True)["error_against"] == "float64"
    assert stage.facts("v1")["check"] == "passed"
    with pytest.raises(RuntimeError, match="same device"):
        stage.facts("v2")
    with pytest.raises(WrongResult):
        stage.facts("v3")


@pytest.mark.usefixtures("card")
@pytest.mark.filterwarnings("ignore:CUDA is not available")
@pytest.mark.parametrize("example", ["A small CNN", "A small transformer"])
def test_the_speed_ups_that_need_no_compiler_work_there(example, tmp_path):
    stage = Stage(tmp_path, model=model_files.example(example), fixed={"batch_size": 2})
    stage.facts(AS_WRITTEN, is_reference=True)
    model = stage.first.workload.survey()
    offered = speedups.offered(1)
    due = [name for name, each in offered.items() if each.group != "engine" and not speedups.why_not(each, model)]
    due = [name for name in due if name not in ("memory-efficient attention", "cuDNN attention")]
    stage.recipes = {name: Enter(name, name, source=recipe([offered[name]], model)) for name in due}
    assert {"float16", "autocast to bfloat16", "TF32"} < set(due)
    assert {name: stage.facts(name)["check"] for name in due} == dict.fromkeys(due, "passed")


@pytest.mark.usefixtures("card")
def test_candidates_get_their_weights_and_their_verdicts_there(tmp_path):
    stage = Stage(tmp_path, model=model_files.example("A block, with candidates"), fixed={"batch_size": 8})
    stage.facts(AS_WRITTEN, is_reference=True)
    assert stage.facts("folded")["check"] == "passed"
    with pytest.raises(WrongResult, match="running statistics"):
        stage.facts("no_norm")

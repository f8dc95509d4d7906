"""Do recipes hold in a plain script, on batches that the search never saw? python -m benchmarks.models [NAME]"""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks import explanations, real_calls
from benchmarks.common import family, import_torch_seconds, race, report, scratch_store
from kernels.analysis import recipes
from kernels.analysis.result import Result
from kernels.common.method import STEADY_HEAP
from kernels.schema.records import State
from kernels.schema.request import ModelFile, Request
from kernels.storage import store

_RESNET = """
import timm, torch
def Model():
    return timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True)
def batch():
    return [torch.randn({batch}, 3, 224, 224)]
AXES = [[0]]
"""
_TEXT = """
import torch, transformers
def Model():
    return transformers.{kind}.from_pretrained("{name}")
def batch():
    ids = torch.randint(1000, 30000, ({batch}, {tokens}))
    return {{"input_ids": ids, "attention_mask": torch.ones_like(ids)}}
AXES = [[1], [1]]
"""
_GRAPHS = """
import torch
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.steps = torch.nn.ModuleList(torch.nn.Linear(64, 64) for _ in range(3))
    def forward(self, nodes, edges):
        for step in self.steps:
            received = torch.zeros_like(nodes).index_add(0, edges[1], nodes[edges[0]])
            nodes = 0.5 * torch.nn.functional.gelu(step(nodes + received))
        return nodes.mean(0)
def batch():
    count = int(torch.randint(800, 1200, ()))
    return [torch.randn(count, 64), torch.randint(count, (2, 6 * count))]
AXES = [[0], [1]]
"""
_VARIED = "def get_examples():\n    while True:\n        yield batch()\n"
_ONE_SHAPE = "get_inputs, AXES = batch, None\n"
_MINILM = {"kind": "AutoModel", "name": "sentence-transformers/all-MiniLM-L6-v2"}
_GPT = {"kind": "AutoModelForCausalLM", "name": "distilbert/distilgpt2"}
MODELS = {
    "resnet18, batches of 1 to 16": _RESNET.format(batch="int(torch.randint(1, 17, ()))") + _VARIED,
    "MiniLM, 4 texts of 8 to 256 tokens": _TEXT.format(**_MINILM, batch=4, tokens="int(torch.randint(8, 257, ()))")
    + _VARIED,
    "graphs of 800 to 1,200 nodes": _GRAPHS + "get_inputs = batch\n",
    "one shape: resnet18, 1 image": _RESNET.format(batch=1) + _ONE_SHAPE,
    "one shape: MiniLM, 64 tokens": _TEXT.format(**_MINILM, batch=1, tokens=64) + _ONE_SHAPE,
    "one shape: distilgpt2, 64 tokens": _TEXT.format(**_GPT, batch=1, tokens=64) + _ONE_SHAPE,
}
_IMPORTS = "import model, psutil; print(psutil.Process().memory_info().rss)"
_PLAIN_SCRIPT = """
import contextlib, json, sys, tempfile, time
import onnxruntime, torch
from torch._dynamo.utils import counters
from model import AXES, Model, batch

torch.manual_seed(0)
model, threads, sessions = Model().eval(), torch.get_num_threads(), []
torch.manual_seed(987_654)
batches = [([], each) if isinstance(each, dict) else (each, {}) for each in (batch() for _ in range(100))]


class Counted(onnxruntime.InferenceSession):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        sessions.append(None)


class FirstOutput(torch.nn.Module):
    def forward(self, tensors):
        result = self.model(**dict(zip(batches[0][1], tensors))) if batches[0][1] else self.model(*tensors)
        return result if torch.is_tensor(result) else result[0]


def by_hand():
    flat, options = FirstOutput().eval(), onnxruntime.SessionOptions()
    flat.model, options.intra_op_num_threads = model, threads
    tensors = max(([*args, *kwargs.values()] for args, kwargs in batches), key=lambda each: each[0].numel())
    axes = AXES and ([dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in AXES],)
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(flat, (tensors,), dynamic_shapes=axes, verbose=False).save(f"{folder}/m.onnx")
        session = onnxruntime.InferenceSession(f"{folder}/m.onnx", options)
    names = [each.name for each in session.get_inputs()]
    return lambda *args, **kwargs: session.run(None, dict(zip(names, (t.numpy() for t in (*args, *kwargs.values())))))


def set_ups():
    return len(sessions) + counters["stats"]["unique_graphs"]


with torch.no_grad():
    ways, onnxruntime.InferenceSession = {}, Counted
    for name, code in json.load(sys.stdin).items():  # They go first, so that no other compile can serve them.
        exec(code, names := {})
        ways[name] = names["speed_up"](model), torch.get_num_threads()
        torch.set_num_threads(threads)
    ways |= {"eager": (model, threads), "torch.compile": (torch.compile(model), threads)}
    with contextlib.suppress(Exception):
        exported, errors = by_hand(), []
        for args, kwargs in batches[:20]:
            right = model(*args, **kwargs)
            right = right if torch.is_tensor(right) else right[0]
            errors.append((torch.from_numpy(exported(*args, **kwargs)[0]) - right).norm() / right.norm())
        ways["ONNX Runtime" + f" (off by {max(errors):.0e})" * bool(max(errors) > 1e-4)] = exported, threads
    seconds, compiled = {name: [] for name in ways}, {name: [] for name in ways}
    for first in range(0, len(batches), 5):
        for name, (call, count) in ways.items():
            torch.set_num_threads(count)
            warm_at = time.perf_counter() + 0.1  # The last one's threads may still spin, and these may be asleep.
            while first and time.perf_counter() < warm_at:
                call(*batches[first - 1][0], **batches[first - 1][1])
            for number, (args, kwargs) in enumerate(batches[first : first + 5], first):
                before, start = set_ups(), time.perf_counter()
                call(*args, **kwargs)
                seconds[name].append(time.perf_counter() - start)
                compiled[name] += [number] * (set_ups() > before)
steady = set(range(len(batches))).difference(*compiled.values())
totals = {name: sum(own[number] for number in steady) for name, own in seconds.items()}
found = {name: [total / totals["eager"], len(compiled[name])] for name, total in totals.items()}
print(json.dumps({"ways": found, "weights": sum(each.nbytes for each in (*model.parameters(), *model.buffers()))}))
"""


def _beyond_imports(import_bytes: int) -> int:
    """The memory of the workers and their compilers, less the model file's imports for each Python among them."""
    total = 0
    for process in family(os.getpid())[1:]:
        with contextlib.suppress(psutil.Error):
            total += max(0, process.memory_info().rss - import_bytes * ("python" in process.name()))
    return total


class Searched(NamedTuple):
    result: Result
    first_answer_s: float
    seconds: float
    peak_bytes: int
    explaining_s: float
    """Beyond `seconds`."""


def _watched(request: Request, import_bytes: int) -> Searched:
    start, answered, peak, ended = time.perf_counter(), list[float](), [0], threading.Event()

    searched: list[float] = []

    def look(state: State) -> None:
        if state.status == "done" or state.message.startswith("Measuring the limits"):
            searched.append(time.perf_counter() - start)
        if not answered and len(Result(store.named("latest").read()).timed) > 1:
            answered.append(time.perf_counter() - start)

    def weigh() -> None:
        while not ended.wait(0.5):
            peak.append(_beyond_imports(import_bytes))

    threading.Thread(target=weigh, daemon=True).start()
    result = race(request, on_progress=look)
    ended.set()
    return Searched(result, answered[0], searched[0], max(peak), time.perf_counter() - start - searched[0])


def _last_line(script: str, folder: Path, given: object = None) -> str:
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | STEADY_HEAP
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, input=json.dumps(given), cwd=folder, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-3000:])
    return done.stdout.splitlines()[-1]


def _searched(name: str, source: str, folder: Path, which: str = "forward") -> Searched:
    # torch keeps compiled code on disk, and a first run finds none.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / f"compiled-{len(store.run_ids())}")
    (folder / "model.py").write_text(source, encoding="utf-8")
    request = Request(model=ModelFile(name="model", source=source), fixed={"pass": which}, explain=name not in MODELS)
    searched = _watched(request, int(_last_line(_IMPORTS, folder)))
    print(f"{name}: {searched.seconds:.0f} s", flush=True)
    for point in searched.result.points:
        if point.outcome != "unsupported":
            told = f"{point.ratio.value:.2f}" if point.ratio else (point.reason or "")[:200]
            print(
                f"    {point.line.variant}: {point.outcome}, {told}{', in a final' * point.is_confirmed}", *point.doubts
            )
    return searched


def _beside_rivals(ours: float, rivals: dict[str, float]) -> None:
    figure = f"{ours:.2f} against " + ", ".join(f"{way} {ratio:.2f}" for way, ratio in rivals.items())
    report("  exact, beside set-ups by hand", figure, "not 10% behind", ours <= 1.1 * min(rivals.values()))


def measure_program(name: str, folder: Path) -> None:
    source, by_hand = real_calls.PROGRAMS[name]
    result, _, seconds, _, explaining_s = _searched(name, source, folder, "step" if "step:" in name else "forward")
    explanations.of_a_search(result, folder, seconds, explaining_s)
    lines = len(source.strip().splitlines())
    report("  lines of the user's", str(lines), "at most 15", lines <= 15)
    report("  the search", f"{seconds:.0f} s", "at most 360 s", seconds <= 360)
    found = {f"recipe {each.point.line.variant}": each for each in recipes.recipes(result)}
    codes = {way: each.entrant.source for way, each in found.items()} | by_hand
    ways = json.loads(_last_line(real_calls.PLAIN_SCRIPT, folder, codes))
    for way, each in found.items():
        figure = f"{each.ratio.value:.2f}, pasted {ways[way]:.2f}" + ", approximate" * (not each.is_exact)
        report(f"  {way}", figure, "20%", abs(ways[way] / each.ratio.value - 1) <= 0.2)
    _beside_rivals(
        next((ways[way] for way, each in found.items() if each.is_exact), 1), {way: ways[way] for way in by_hand}
    )


def measure(name: str, folder: Path, an_import: float) -> None:
    result, first, _, peak, _ = _searched(name, MODELS[name], folder)
    report(
        "  first ranked answer", f"{first / an_import:.1f} imports ({first:.0f} s)", "at most 5", first <= 5 * an_import
    )
    found = {f"recipe {each.point.line.variant}": each for each in recipes.recipes(result)}
    plain = json.loads(_last_line(_PLAIN_SCRIPT, folder, {way: each.entrant.source for way, each in found.items()}))
    ways, times = plain["ways"], peak / plain["weights"]
    report("  peak beyond the imports", f"{peak / 1e9:.2f} GB, {times:,.1f} times the weights", "at most 8", times <= 8)
    for way, each in found.items():
        ratio, compiles = ways[way]
        figure = f"{each.ratio.value:.2f}, pasted {ratio:.2f} with {compiles} compiles"
        report(f"  {way}", figure, "20%, 3", abs(ratio / each.ratio.value - 1) <= 0.2 and compiles <= 3)
    ours = next((ways[way][0] for way, each in found.items() if each.is_exact), 1)
    _beside_rivals(ours, {way: ratio for way, (ratio, _) in ways.items() if way not in found})


if __name__ == "__main__":
    with scratch_store() as scratch:
        import_seconds = import_torch_seconds()
        for model in [*MODELS, *real_calls.PROGRAMS]:
            is_asked_for = any(word in model for word in sys.argv[1:] or [""])
            if is_asked_for and model in MODELS:
                measure(model, scratch, import_seconds)
            elif is_asked_for:
                measure_program(model, scratch)
        if "planted" in (sys.argv[1:] or ["planted"]):
            explanations.planted()

"""Are the recipes true, as good as set-ups by hand, and soon there? python -m benchmarks.models [NAME]"""

import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

from benchmarks.common import family, import_torch_seconds, race, report, resident_bytes, scratch_store
from kernels.analysis import recipes
from kernels.analysis.result import Result
from kernels.common import model_source
from kernels.schema.records import State
from kernels.schema.request import Request
from kernels.storage import store
from kernels.subjects.model_files import from_hub

MODELS = {"timm/resnet18.a1_in1k": 16, "sentence-transformers/all-MiniLM-L6-v2": 8, "distilbert/distilgpt2": 4}
# Otherwise malloc may give every temporary back to the system, or not, by the luck of the process.
_STEADY_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}
_PLAIN_SCRIPT = """
import json, statistics, sys, tempfile, time
import onnxruntime, torch
from model import Model, get_inputs

model, given, threads = Model().eval(), get_inputs(), torch.get_num_threads()
args, kwargs = ([], given) if isinstance(given, dict) else (given, {})
tensors = (*args, *kwargs.values())


class FirstOutput(torch.nn.Module):
    def forward(self, *tensors):
        result = self.model(**dict(zip(kwargs, tensors))) if kwargs else self.model(*tensors)
        return result if torch.is_tensor(result) else result[0]


def by_hand():
    flat, options = FirstOutput().eval(), onnxruntime.SessionOptions()
    flat.model, options.intra_op_num_threads = model, threads
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(flat, tensors, dynamo=True, verbose=False).save(f"{folder}/m.onnx")
        session = onnxruntime.InferenceSession(f"{folder}/m.onnx", options)
    feed = {each.name: tensor.numpy() for each, tensor in zip(session.get_inputs(), tensors)}
    return lambda *_, **__: session.run(None, feed)


with torch.no_grad():
    ways = {"eager": model, "torch.compile": torch.compile(model), "ONNX Runtime": by_hand()}
    ways = {name: (call, threads) for name, call in ways.items()}
    for name, code in json.load(sys.stdin).items():
        exec(code, names := {})
        ways[name] = names["speed_up"](model), torch.get_num_threads()
        torch.set_num_threads(threads)
    times = {name: [] for name in ways}
    for round in range(13):
        for name, (call, count) in ways.items():
            torch.set_num_threads(count)
            time.sleep(0.05)  # The last one's threads may still be spinning.
            call(*args, **kwargs)
            start, calls = time.perf_counter(), 0
            while time.perf_counter() - start < 0.08:
                call(*args, **kwargs)
                calls += 1
            times[name].append((time.perf_counter() - start) / calls)
ratios = {name: statistics.median(a / b for a, b in zip(own[1:], times["eager"][1:])) for name, own in times.items()}
print(json.dumps(ratios))
"""


def _watched(request: Request) -> tuple[Result, float, float, int]:
    """With the seconds until a ranked answer and until the end, and the most memory that it held."""
    start, answered, peak, ended = time.perf_counter(), list[float](), [0], threading.Event()

    def look(_: State) -> None:
        if not answered and len(Result(store.named("latest").read()).timed) > 1:
            answered.append(time.perf_counter() - start)

    def weigh() -> None:
        while not ended.wait(0.5):
            peak.append(resident_bytes(family(os.getpid())))

    threading.Thread(target=weigh, daemon=True).start()
    result = race(request, on_progress=look)
    ended.set()
    return result, answered[0], time.perf_counter() - start, max(peak)


def _in_a_plain_script(source: str, codes: dict[str, str], folder: Path) -> dict[str, float]:
    (folder / "model.py").write_text(source, encoding="utf-8")
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | _STEADY_HEAP
    command = [sys.executable, "-c", _PLAIN_SCRIPT]
    done = subprocess.run(command, input=json.dumps(codes), cwd=folder, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-3000:])
    ratios: dict[str, float] = json.loads(done.stdout.splitlines()[-1])
    return ratios


def measure(name: str, batch: int, folder: Path, an_import: float) -> None:
    # torch keeps compiled code on disk, and a first run finds none.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / f"compiled-{len(store.run_ids())}")
    file = from_hub(name)
    result, first, seconds, peak = _watched(Request(model=file, fixed={"batch_size": batch}, explain=True))
    print(f"{name}, batch {batch}", flush=True)
    report(
        "  first ranked answer", f"{first / an_import:.1f} imports ({first:.0f} s)", "at most 5", first <= 5 * an_import
    )
    report("  the whole case", f"{seconds:.0f} s, {peak / 1e9:.1f} GB", "300 s, 6 GB", seconds <= 300 and peak <= 6e9)
    written = recipes.as_written(result, 0)
    assert written and written.profile and written.profile.whole_s  # noqa: PT018
    share = sum(each.seconds for each in written.profile.layers) / written.profile.whole_s
    report("  layers' sum over the whole call", f"{share:.2f}", "within 15%", abs(share - 1) <= 0.15)
    found = {"exact" if each.is_exact else "approximate": each for each in recipes.recipes(result)}
    codes = {kind: each.entrant.source for kind, each in found.items()}
    plain = _in_a_plain_script(model_source.at(file.source, result.cases[0]), codes, folder)
    for kind, each in found.items():
        figure, is_met = (
            f"{each.ratio.value:.2f}, pasted {plain[kind]:.2f}",
            abs(plain[kind] / each.ratio.value - 1) <= 0.2,
        )
        report(f"  {kind}: {each.point.line.variant}", figure, "within 20%", is_met)
    ours, rivals = plain.get("exact", 1), {way: plain[way] for way in ("eager", "torch.compile", "ONNX Runtime")}
    figure = f"{ours:.2f} against " + ", ".join(f"{ratio:.2f}" for ratio in rivals.values())
    report(
        "  exact, beside eager, compile and ONNX Runtime by hand",
        figure,
        "not 3% behind",
        ours <= 1.03 * min(rivals.values()),
    )


if __name__ == "__main__":
    with scratch_store() as scratch:
        import_seconds = import_torch_seconds()
        for model, larger in MODELS.items():
            for size in (1, larger) if any(word in model for word in sys.argv[1:] or [""]) else ():
                measure(model, size, scratch, import_seconds)

"""What a torch model is made of, and where its time goes."""

import contextlib
import copy
import importlib.util
import itertools
import shutil
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import torch

from ...experiment import Call

_OPTIONAL = ("onnxruntime", "onnxscript", "torchao")
_LEAST_CALLS, _MOST_CALLS, _SECONDS = 5, 50, 1.0
_LONGEST_DEFINITION = 300


def is_module(value: Any) -> bool:
    return isinstance(value, torch.nn.Module)


def depends_on_mode(model: Any) -> bool:
    return any(name in type(each).__name__ for each in model.modules() for name in ("BatchNorm", "Dropout"))


def uses_tf32(model: Any) -> bool:
    """On a card. By default torch lets only cuDNN use it, so a model without its layers is checked as float32."""
    of_cudnn = torch.nn.modules.conv._ConvNd, torch.nn.RNNBase
    with contextlib.suppress(RuntimeError):  # It cannot be read once fp32_precision has asked for TF32.
        return torch.backends.cuda.matmul.allow_tf32 or any(isinstance(each, of_cudnn) for each in model.modules())
    return True


def graph_pool_bytes() -> int:
    """What CUDA graphs have set aside. Their replays allocate nothing, so a call's peak does not show it."""
    return sum(each["total_size"] for each in torch.cuda.memory_snapshot() if any(each.get("segment_pool_id", ())))


def weight_bytes(model: Any) -> int:
    return sum(each.numel() * each.element_size() for each in itertools.chain(model.parameters(), model.buffers()))


def float_dtypes(model: Any) -> set[str]:
    return {str(each.dtype).removeprefix("torch.") for each in model.parameters() if each.is_floating_point()}


def is_lazy(model: Any) -> bool:
    return any(map(torch.nn.parameter.is_lazy, itertools.chain(model.parameters(), model.buffers())))


def _tensor_attributes(model: Any) -> list[Any]:
    return [each for layer in model.modules() for each in vars(layer).values() if torch.is_tensor(each)]


def copied(model: Any, cast: Callable[[Any], Any] = torch.clone) -> Any:
    """Each parameter is cast as it is copied, so that memory never holds a further copy in its own dtype."""
    # deepcopy refuses a tensor that was computed.
    made = {id(each): each.detach().clone() for each in _tensor_attributes(model) if each.grad_fn}
    for each in (each for each in model.parameters() if type(each) is torch.nn.Parameter):
        made[id(each)] = torch.nn.Parameter(cast(each.detach()), each.requires_grad)
        vars(made[id(each)]).update(vars(each))
    return copy.deepcopy(model, made)


def about_copying(model: Any) -> list[str]:
    """Words for what a recipe must mind when it copies the model."""
    try:
        copied(model, lambda weight: weight)
    except Exception:  # It holds a lock, an open file or the like.
        return ["no deep copy"]
    return ["tensor attributes"] * bool(_tensor_attributes(model))


def in_float64(model: Any) -> Any:
    return copied(
        model, lambda weight: weight.to(torch.float64 if weight.is_floating_point() else weight.dtype, copy=True)
    )


def buffer_restorer(model: Any) -> Call:
    """Gives a function that puts running statistics and the like back as they are now."""
    kept = [(each, each.clone()) for each in model.buffers() if each.layout == torch.strided]

    def restore() -> None:
        for buffer, values in kept:
            if buffer.shape == values.shape and not torch.equal(buffer, values):
                buffer.data.copy_(values)

    return restore


@contextlib.contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """In eval mode and without gradients. Its mode is put back, whatever the code inside sets."""
    was_training = model.training
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        model.train(was_training)


class _Functions(torch.overrides.TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.names: set[str] = set()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.names.add(getattr(function, "__name__", ""))
        return function(*args, **(kwargs or {}))


def kinds_in(model: Any, call: Call) -> list[str]:
    """torch's classes of its layers, and words for what else it does."""
    kinds = {kind.__name__ for each in model.modules() for kind in type(each).__mro__ if kind.__module__[:5] == "torch"}
    with torch.no_grad(), _Functions() as called:
        call()
    found = {
        "attention": called.names & {"scaled_dot_product_attention", "multi_head_attention_forward"},
        "eager attention": getattr(getattr(model, "config", None), "_attn_implementation", "") == "eager"
        and getattr(model, "_supports_sdpa", False),
        "float buffers": any(
            each.is_floating_point() and "running_" not in name for name, each in model.named_buffers()
        ),
        "dropout": any("dropout" in name or "bernoulli" in name or "rand" in name for name in called.names),
    }
    return sorted(kinds | {word for word, holds in found.items() if holds})


def native_dtypes(device: str) -> list[str]:
    """Those that the device computes in. torch emulates the others, tens of times more slowly."""
    if device == "cpu":
        has = {
            "bfloat16": ("_is_avx512_bf16_supported", "_is_amx_tile_supported"),
            "float16": ("_is_amx_fp16_supported",),
        }
        found = [name for name, tests in has.items() if any(getattr(torch.cpu, test, bool)() for test in tests)]
        is_arm = (
            torch.backends.cpu.get_cpu_capability().startswith(("SVE", "DEFAULT"))
            and torch.backends.mkldnn.is_available()
        )
        return found or (["bfloat16"] if is_arm and torch.ops.mkldnn._is_mkldnn_bf16_supported() else [])
    is_recent = device != "cuda" or torch.cuda.get_device_capability()[0] >= 8
    return ["float16", *(["bfloat16", "tf32"] if is_recent else [])]


def packages() -> list[str]:
    """The optional ones that are installed, and words for what this build of torch has or lacks."""
    found = {name: importlib.util.find_spec(name) for name in _OPTIONAL} | {
        "torch.ao": hasattr(getattr(torch.ao, "quantization", None), "quantize_dynamic"),
        "no int8 engine": torch.backends.quantized.engine == "none",
        "export guards": torch.__version__ >= "2.9",
    }
    return [name for name, holds in found.items() if holds]


def can_compile(device: str) -> bool:
    if device == "cpu":
        return any(map(shutil.which, ("cl",) if sys.platform == "win32" else ("g++", "clang++")))
    return device == "mps" or importlib.util.find_spec("triton") is not None


def compiled_graphs() -> int:
    """Since torch's counters were cleared, which a variant's first call does."""
    utils = sys.modules.get("torch._dynamo.utils")
    return int(utils.counters["stats"]["unique_graphs"]) if utils else 0


def _shapes(values: Any) -> tuple[tuple[int, ...], ...]:
    return tuple(tuple(each.shape) for each in values if torch.is_tensor(each) and not each.is_nested)


def _definition(layer: Any) -> str:
    """Code that builds a layer of torch's own, where what it prints is that."""
    is_torchs = getattr(torch.nn, type(layer).__name__, None) is type(layer) and not any(layer.children())
    with contextlib.suppress(Exception), torch.device("meta"):
        code = f"torch.nn.{layer!r}"
        if is_torchs and len(code) < _LONGEST_DEFINITION and repr(eval(code)) == repr(layer):
            return code
    return ""


@contextlib.contextmanager
def _timing(model: Any, wait: Callable[[], None]) -> Iterator[tuple[dict[Any, float], Counter[Any]]]:
    """Gives each layer's own seconds and its calls, by its name and shapes, as they add up.

    Not with hooks, whose presence turns off the fused path of torch's transformer layers.
    """
    seconds: dict[Any, float] = defaultdict(float)
    calls: Counter[Any] = Counter()
    inner = [0.0]

    def timed(name: str, forward: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            wait()
            entered = time.perf_counter()
            key = name, _shapes([*args, *kwargs.values()])
            inner.append(0.0)
            start = time.perf_counter()
            try:
                return forward(*args, **kwargs)
            finally:
                wait()
                seconds[key] += time.perf_counter() - start - inner.pop()
                calls[key] += 1
                inner[-1] += time.perf_counter() - entered  # With this function's own time, which is no layer's.

        return call

    layers = [(name, each) for name, each in model.named_modules() if not isinstance(each, torch.jit.ScriptModule)]
    before = [(each, vars(each).get("forward")) for _, each in layers]
    for name, layer in layers:
        layer.forward = timed(name, layer.forward)
    try:
        yield seconds, calls
    finally:
        for layer, forward in before:
            del layer.forward
            if forward:
                layer.forward = forward


def layers(model: Any, call: Call, before: Call, wait: Callable[[], None]) -> dict[str, Any]:
    """Each layer's own time in a call, and the whole call's with nothing watching. Both are medians."""

    def whole() -> float:
        before()
        wait()
        start = time.perf_counter()
        call()
        wait()
        return time.perf_counter() - start

    wholes, runs = [], []
    for _ in range(min(_MOST_CALLS, max(_LEAST_CALLS, int(_SECONDS / 2 / whole())))):
        wholes.append(whole())
        with _timing(model, wait) as (seconds, calls):
            before()
            call()
        runs.append(seconds)
    modules = dict(model.named_modules())
    found = [
        {
            "name": name,
            "kind": type(modules[name]).__name__,
            "shapes": shapes,
            "calls": count,
            "seconds": max(0.0, median(run[name, shapes] for run in runs)),
            "definition": _definition(modules[name]),
        }
        for (name, shapes), count in calls.items()
    ]
    return {"layers": found, "whole_s": median(wholes)}

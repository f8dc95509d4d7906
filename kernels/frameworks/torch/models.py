"""What a torch model is made of, and what its device offers it."""

import contextlib
import copy
import importlib.util
import itertools
import shutil
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ...experiment import Call
from . import holders

_OPTIONAL = ("onnxruntime", "onnxscript", "torchao")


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


def lost_by(made: Any, model: Any) -> str:
    """What a recipe's result lacks to stand in the model's place. Empty if nothing."""
    given, module = holders.as_given(model), holders.as_module(made)
    lacking = sorted(name for name in set(dir(given)) - set(dir(made)) if not name.startswith("_"))
    if lacking or not module:
        return f"attributes, such as {lacking[0]}" if lacking else "modules"
    return "" if module.state_dict().keys() == model.state_dict().keys() else "state_dict() keys"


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

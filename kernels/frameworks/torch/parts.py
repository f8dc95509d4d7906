"""torch's settings, tensors, modules, compiler and autograd, as a user's code meets them."""

import contextlib
import functools
import itertools
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from ...experiment import Call, Tensor
from ..interface.library import Autograd, CompilerUse, Library, LoggedStop, Sparse
from . import compiler_log, compiler_use, sending

# Each is read by its path from torch, and called if it is a function. One that this version lacks is left out.
_SETTINGS = {
    "threads": "get_num_threads",
    "inter-op threads": "get_num_interop_threads",
    "grad enabled": "is_grad_enabled",
    "inference mode": "is_inference_mode_enabled",
    "anomaly detection": "is_anomaly_enabled",
    "default dtype": "get_default_dtype",
    "default device": "get_default_device",
    "deterministic algorithms": "are_deterministic_algorithms_enabled",
    "autocast cache": "is_autocast_cache_enabled",
    "float32 matmul precision": "get_float32_matmul_precision",
    "function modes": "_C._len_torch_function_stack",
    "dispatch modes": "_C._len_torch_dispatch_stack",
    "backward multithreading": "_C._is_multithreading_enabled",
    "TorchScript optimisation": "_C._get_graph_executor_optimize",
    "TorchScript oneDNN fusion": "jit.onednn_fusion_enabled",
    "attention kernel order": "_C._get_sdp_priority_order",
    "nnpack.enabled": "_C._get_nnpack_enabled",
    "fill_uninitialized_memory": "utils.deterministic.fill_uninitialized_memory",
} | {
    path: f"backends.{path}"
    for path in """
        fp32_precision mkldnn.enabled mkldnn.deterministic mkldnn.allow_tf32 mkldnn.matmul.fp32_precision
        mkldnn.conv.fp32_precision mkldnn.rnn.fp32_precision cudnn.enabled cudnn.benchmark cudnn.deterministic
        cudnn.allow_tf32 cudnn.conv.fp32_precision cuda.matmul.allow_tf32 cuda.matmul.fp32_precision
        cuda.matmul.allow_fp16_reduced_precision_reduction cuda.matmul.allow_bf16_reduced_precision_reduction
        cuda.matmul.allow_fp16_accumulation cuda.flash_sdp_enabled cuda.mem_efficient_sdp_enabled cuda.math_sdp_enabled
        cuda.cudnn_sdp_enabled cuda.fp16_bf16_reduction_math_sdp_allowed cuda.preferred_linalg_library
        opt_einsum.enabled opt_einsum.strategy mha.get_fastpath_enabled quantized.engine
    """.split()  # noqa: SIM905
}
_AUTOCAST_DEVICES = ("cpu", "cuda", "xpu", "mps")
_COMPILER_CONFIGS = ("torch._dynamo.config", "torch._inductor.config", "torch._functorch.config")
# By default torch.compile goes back to eager in silence, after an error or eight compiles of one function.
_STRICT = {"suppress_errors": False, "fail_on_recompile_limit_hit": True}
_USUAL_RECOMPILES, _MOST_RECOMPILES = 8, 64
_OURS = _STRICT | {"recompile_limit": _MOST_RECOMPILES}
# Metal counts some memory before any tensor is made, and the smallest heap for tensors is larger.
_MPS_OWN_BYTES = 2**22
_IN_NUMPY = (torch.float16, torch.float32, torch.float64, torch.complex64, torch.complex128)


def as_array(tensor: Tensor) -> np.ndarray:
    """Floats that NumPy lacks are held, exactly, in the next wider type."""
    tensor = tensor.detach()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    elif tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    if tensor.dtype not in _IN_NUMPY and (tensor.is_floating_point() or tensor.is_complex()):
        tensor = tensor.to(torch.complex64 if tensor.is_complex() else torch.float32)
    array: np.ndarray = tensor.numpy(force=True)
    return array


def _cast(tensor: Tensor, dtype: Any) -> Tensor:
    if tensor.is_complex():
        return tensor.to(torch.complex128 if dtype == torch.float64 else torch.complex64)
    return tensor.to(dtype) if tensor.is_floating_point() and dtype.is_floating_point else tensor


def moved(value: Any, device: str, dtype: Any) -> Any:
    if isinstance(value, torch.nn.Module):
        # Module.to would drop the imaginary part of complex weights.
        return value._apply(lambda tensor: _cast(tensor.to(device), dtype))
    if isinstance(value, torch.Tensor):
        return _cast(value.detach().to(device), dtype).requires_grad_(value.requires_grad)
    return value


def _refill(tensor: Tensor, data: Tensor, grad: Tensor) -> None:
    tensor.grad, tensor.data = None, data
    tensor.grad = grad


def widened(value: Any, undo: list[Call]) -> Any:
    """In place where it can be, so that closures, optimisers and bound methods see it too."""
    owner = getattr(value, "__self__", value)
    if isinstance(owner, torch.nn.Module):
        for tensor in itertools.chain(owner.parameters(), owner.buffers()):
            widened(tensor, undo)
    elif isinstance(value, torch.Tensor):
        if value.layout != torch.strided or value.grad_fn:
            return _cast(value, torch.float64)
        data, grad = value.data, value.grad
        undo.append(lambda: _refill(value, data, grad))
        _refill(value, _cast(data, torch.float64), None if grad is None else _cast(grad, torch.float64))
    return value


def allows_tf32() -> bool:
    try:
        return bool(torch.backends.cuda.matmul.allow_tf32 or torch.backends.cudnn.allow_tf32)
    except RuntimeError:  # They cannot be read once fp32_precision contradicts them, which takes asking for TF32.
        return True


def _read(path: str) -> object:
    try:
        value = functools.reduce(getattr, path.split("."), torch)
        return value() if callable(value) else value
    except AttributeError:
        return None
    except RuntimeError:  # allow_tf32 cannot be read once fp32_precision contradicts it.
        return "mixed"


def _compiler_settings() -> dict[str, object]:
    """Those that differ from torch's defaults, other than ours."""
    found: dict[str, object] = {}
    for module in (name for name in _COMPILER_CONFIGS if name in sys.modules):
        config = sys.modules[module]
        for line in config.codegen_config().splitlines():  # It also lists what a compile set and then put back.
            name, _, value = line.removeprefix(f"{module}.").partition(" = ")
            is_usual = name not in config._config or value in (
                repr(config._config[name].default),
                repr(_OURS.get(name)),
            )
            if not (is_usual or name == "compile_threads"):  # That is chosen at the first compile, and speeds only it.
                found[f"{module.removeprefix('torch._')}.{name}"] = value
    frames = sys.modules.get("torch._dynamo.eval_frame")
    if frames and frames._stance.stance != "default":
        found["compiler stance"] = frames._stance.stance
    return found


def _set_interop_threads_unless_equal(threads: int) -> None:
    """torch allows one call."""
    if threads != torch.get_num_interop_threads():
        torch._C.set_num_interop_threads(threads)


class TorchLibrary(Library):
    tensor_type = torch.Tensor

    def allow_repeats(self) -> None:
        torch.set_num_interop_threads = _set_interop_threads_unless_equal

    def seed(self, seed: int) -> None:
        torch.manual_seed(seed)

    def settings(self) -> dict[str, object]:
        casting = (device for device in _AUTOCAST_DEVICES if torch.is_autocast_enabled(device))
        autocast = {f"autocast on {device}": torch.get_autocast_dtype(device) for device in casting}
        return {name: _read(path) for name, path in _SETTINGS.items()} | autocast | _compiler_settings()

    def to_host(self, tensor: Tensor) -> np.ndarray | Sparse | list[np.ndarray]:
        if tensor.is_nested:
            return list(map(as_array, tensor.unbind()))
        if tensor.layout == torch.strided or tensor.is_mkldnn or tensor.dense_dim():
            return as_array(tensor)
        entries = tensor.detach().to_sparse_coo().coalesce()
        positions = np.ravel_multi_index(tuple(as_array(entries.indices())), tuple(tensor.shape))
        return Sparse(tuple(tensor.shape), np.asarray(positions), as_array(entries.values()))

    def as_input(self, tensor: Tensor) -> tuple[np.ndarray, bool] | None:
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
            return None
        return as_array(tensor), tensor.requires_grad

    def copied(self, tensor: Tensor) -> Tensor:
        return tensor.detach().to("cpu", copy=True).requires_grad_(tensor.requires_grad)

    def device_of(self, tensor: Tensor) -> str:
        return str(tensor.device.type)

    def reduced(self, value: Any) -> tuple | None:
        return sending.reduced(value)

    def waits(self) -> list[Call]:
        used = [gpu for gpu in (torch.cuda, torch.xpu) if gpu.is_initialized() and gpu.max_memory_allocated()]
        if torch.backends.mps.is_available() and torch.mps.driver_allocated_memory() > _MPS_OWN_BYTES:
            used.append(torch.mps)
        return [gpu.synchronize for gpu in used]

    def arrays_in(self, value: Any) -> Iterator[np.ndarray]:
        if isinstance(value, torch.nn.Module):
            yield from (as_array(each) for each in value.parameters() if not torch.nn.parameter.is_lazy(each))

    def weights(self, value: Any) -> Iterator[tuple[str, Tensor]]:
        owner = getattr(value, "__self__", value)
        if isinstance(owner, torch.nn.Module):
            for name, tensor in itertools.chain(owner.named_parameters(), owner.named_buffers()):
                # The functional form of a batch norm does not count its batches.
                if not (torch.nn.parameter.is_lazy(tensor) or name.endswith("num_batches_tracked")):
                    yield f".{name}".replace("._orig_mod", ""), tensor
        elif isinstance(value, torch.nn.Parameter):
            yield "", value

    def namespaces(self) -> dict[str, Any]:
        layers = {f"torch.nn.{name}": each for name, each in vars(torch.nn).items() if isinstance(each, type)}
        modules = (torch, torch.nn.functional, torch.linalg, torch.fft, torch.special, torch.autograd, torch.cuda)
        classes = {"torch.Tensor": torch.Tensor, "torch.cuda.Event": torch.cuda.Event}
        return {module.__name__: module for module in modules} | classes | layers

    def describe(self, value: Any) -> str | None:
        def of(tensor: Tensor) -> object:
            if tensor.layout != torch.strided or tensor.is_nested or torch.nn.parameter.is_lazy(tensor):
                return None
            version = None if tensor.is_inference() else tensor._version
            return tensor.dtype, tensor.device, tensor.stride(), tensor.requires_grad, version

        if isinstance(value, torch.nn.Module):
            modes = [(type(each), each.training, each._compiled_call_impl is None) for each in value.modules()]
            return str([modes, *map(of, value.parameters())])
        return str(of(value)) if isinstance(value, torch.Tensor) else None

    @contextlib.contextmanager
    def as_started(self) -> Iterator[None]:
        with contextlib.ExitStack() as restore:
            if (dtype := torch.get_default_dtype()) != torch.float32:
                restore.callback(torch.set_default_dtype, dtype)
                torch.set_default_dtype(torch.float32)
            if torch.get_default_device().type != "cpu":
                restore.enter_context(torch.device("cpu"))
            if torch.is_autocast_enabled("cpu"):
                restore.enter_context(torch.autocast("cpu", enabled=False))
            yield

    def prepare_compiler(self) -> None:
        config: Any = sys.modules.get("torch._dynamo.config")
        if config:
            for name, value in _STRICT.items():
                setattr(config, name, value)
            if config.recompile_limit == _USUAL_RECOMPILES:
                config.recompile_limit = _MOST_RECOMPILES

    def relax_compiler(self) -> bool:
        """torch.compile refuses our setting beside suppress_errors, which many scripts turn on out of habit."""
        config: Any = sys.modules.get("torch._dynamo.config")
        if not (config and config.suppress_errors and config.fail_on_recompile_limit_hit):
            return False
        config.fail_on_recompile_limit_hit = False
        return True

    @contextlib.contextmanager
    def compiling_strictly(self, notes: list[str]) -> Iterator[None]:
        if utils := sys.modules.get("torch._dynamo.utils"):
            utils.counters.clear()
        try:
            yield
            if (utils := sys.modules.get("torch._dynamo.utils")) and utils.counters["frames"]["total"]:
                breaks = [str(reason).strip().splitlines()[0] for reason in utils.counters["graph_break"]]
                if not (utils.counters["stats"]["unique_graphs"] and utils.counters["frames"]["ok"]):
                    cause = f" ({breaks[0]})" if breaks else ""
                    raise RuntimeError(
                        f"torch.compile compiled nothing and fell back to eager{cause}. Remove it, or that cause."
                    )
                if breaks:
                    notes.append(f"Graph break, so part of it runs eagerly: {'; '.join(breaks)}.")
        except Exception:
            self.forget_compiled()  # Or a function that it gave up on would run eagerly for the next variant too.
            raise

    def logging_compiler(self, found: list[LoggedStop]) -> contextlib.AbstractContextManager:
        return compiler_log.logging_stops(found)

    def is_compiled(self, value: Any) -> bool:
        return compiler_use.is_compiled(value)

    def watching_compiler(self, use: CompilerUse) -> contextlib.AbstractContextManager:
        return compiler_use.watched(use)

    def uncompiled(self) -> contextlib.AbstractContextManager:
        if "torch._dynamo" in sys.modules:
            stance: contextlib.AbstractContextManager = torch.compiler.set_stance("force_eager")
            return stance
        return contextlib.nullcontext()

    def forget_compiled(self) -> None:
        if "torch._dynamo" in sys.modules:
            torch.compiler.reset()


class TorchAutograd(Autograd):
    def track(self, tensor: Tensor) -> None:
        tensor.requires_grad_()

    def is_floating(self, value: Any) -> bool:
        is_dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
        return is_dense and bool(value.is_floating_point() or value.is_complex())

    def parameters(self, value: Any) -> Iterator[tuple[str, Tensor]]:
        owner = getattr(value, "__self__", value)
        if isinstance(owner, torch.nn.Module):
            yield from ((f".{name}".replace("._orig_mod", ""), each) for name, each in owner.named_parameters())
        elif isinstance(value, torch.Tensor) and value.requires_grad and value.is_leaf:
            yield "", value

    def is_derived(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and value.grad_fn is not None

    def switched_off(self) -> contextlib.AbstractContextManager:
        mode: contextlib.AbstractContextManager = torch.no_grad()
        return mode

    def like(self, tensor: Tensor, values: np.ndarray) -> Tensor:
        return torch.empty_like(tensor, requires_grad=False).copy_(torch.from_numpy(values))

    def backward(self, outputs: Sequence[Tensor], gradients: Sequence[Tensor], keep_graph: bool) -> None:
        torch.autograd.backward(outputs, gradients, retain_graph=keep_graph)

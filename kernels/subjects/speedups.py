"""The ways to make a model faster. Each one's code is the very text that the user pastes, and that is timed."""

from ..common import units
from ..common.messages import ModelFacts
from . import recipe_helpers
from .recipe import Need, SpeedUp

YARDSTICK = "torch.compile"
"""The speed-up that may race beside a model's candidates."""


def _has(*kinds: str) -> Need:
    return Need(lambda model: set(kinds) & set(model.kinds), f"The model has no {kinds[0]} layer.")


def _on(device: str, title: str) -> Need:
    return Need(lambda model: model.device == device, f"It is for {title}.")


def _installed(*packages: str) -> Need:
    return Need(lambda model: set(packages) <= set(model.packages), f"It needs pip install {' '.join(packages)}.")


def _native(dtype: str) -> Need:
    return Need(lambda model: dtype in model.native_dtypes, f"This device has no fast {dtype}.")


_INFERENCE = Need(lambda model: not model.is_training, "It is for inference.")
_FLOAT32 = Need(lambda model: model.dtype == "float32", "It is for a float32 model.")
_ATTENDS = Need(lambda model: "attention" in model.kinds, "The model does not call scaled_dot_product_attention.")
_PLAIN_INPUTS = Need(lambda model: not model.has_object_inputs, "It needs inputs that are tensors or numbers.")
_CUDA, _CPU = _on("cuda", "a CUDA card"), _on("cpu", "a CPU")
_COMPILER = Need(lambda model: model.can_compile, "torch.compile needs a C++ compiler on a CPU, and Triton on a card.")
_EXPORTS = Need(lambda model: "export guards" in model.packages, "It needs torch 2.9 or later.")
_FEW_SHAPES = Need(lambda model: model.forms_repeat, "It is set up again for each shape, and the examples have many.")
_COPIES = Need(lambda model: "no deep copy" not in model.kinds, "It works on a copy, and deepcopy refuses this model.")
_TREE_MAP = "from torch.utils._pytree import tree_map_only"
_HALVES = ("bfloat16", "float16")


def _wrapping(wrapper: str) -> str:
    return f"model.forward = {wrapper}(model.forward)"


def _precisions(dtype: str) -> list[SpeedUp]:
    def autocast(model: ModelFacts) -> str:
        return f'model.forward = casting(torch.autocast("{model.device}", torch.{dtype})(model.forward), torch.float32)'

    def cast(model: ModelFacts) -> str:
        if "float buffers" not in model.kinds:
            return f"model.to(torch.{dtype})\nmodel.forward = casting(model.forward, torch.{dtype})"
        return (
            "# Buffers, such as rotary frequencies, stay in float32.\n"
            "for weight in (each for each in model.parameters() if each.dim() > 1 and each.is_floating_point()):\n"
            f"    weight.data = weight.data.to(torch.{dtype})\n{autocast(model)}"
        )

    shared = {"helpers": recipe_helpers.CASTING, "imports": _TREE_MAP, "group": "precision", "is_lossy": True}
    return [
        SpeedUp(
            dtype,
            f"Casts the weights to {dtype}, and computes in that",
            cast,
            (_FLOAT32, _native(dtype), _INFERENCE),
            changes_weights=True,
            **shared,  # type: ignore[arg-type]
        ),
        SpeedUp(
            f"autocast to {dtype}",
            f"Runs products and convolutions in {dtype}, with float32 weights",
            autocast,
            (_FLOAT32, _native(dtype)),
            **shared,  # type: ignore[arg-type]
        ),
    ]


def _int8(model: ModelFacts) -> str:
    engine = 'torch.backends.quantized.engine = "qnnpack"\n' * ("no int8 engine" in model.packages)
    return f"{engine}torch.ao.quantization.quantize_dynamic(model, {{torch.nn.Linear}}, torch.qint8, inplace=True)"


def _attention(name: str, backend: str, *needs: Need) -> SpeedUp:
    return SpeedUp(
        f"{name} attention",
        f"Holds attention to torch's {name} kernel",
        _wrapping(f"sdpa_kernel(SDPBackend.{backend})"),
        (_ATTENDS, *needs),
        imports="from torch.nn.attention import SDPBackend, sdpa_kernel",
        group="attention",
    )


def _compiling(model: ModelFacts, mode: str = "", is_static: bool = False) -> str:
    arguments = ["model.forward", *["dynamic=False"] * is_static]
    if model.is_training and "dropout" in model.kinds:  # So that it drops what eager mode drops, and can be checked.
        of_mode = f'torch._inductor.list_mode_options("{mode}") | ' if mode else ""  # torch refuses both at once.
        arguments.append(f'options={of_mode}{{"fallback_random": True}}')
    elif mode:
        arguments.append(f'mode="{mode}"')
    return f"torch.compile({', '.join(arguments)})"


def _compiled_with_graphs(mode: str, does: str, seconds: float) -> SpeedUp:
    return SpeedUp(
        f"torch.compile, {mode}",
        does,
        lambda model: f"model.forward = {'cloning' if model.is_training else 'copying'}({_compiling(model, mode)})",
        (_CUDA, _COMPILER),
        helpers=lambda model: recipe_helpers.CLONING if model.is_training else recipe_helpers.COPYING,
        imports=f"import torch._inductor\n{_TREE_MAP}",
        group="engine",
        is_static=True,
        seconds=seconds,
    )


def _threads(count: int) -> SpeedUp:
    return SpeedUp(
        units.counted(count, "thread"),
        "Uses fewer CPU threads, which a small model may not fill",
        f"torch.set_num_threads({count})",
        (_CPU, Need(lambda model: model.threads > count, "The run has no more threads than that.")),
        group="threads",
        helps_with=("torch.compile", "ONNX Runtime"),  # On several threads, their scatters need atomics or may race.
        changes_process=True,
        seconds=6,
    )


# In the order of a recipe's lines: what changes the module comes before what wraps it.
_ALL = [
    SpeedUp(
        "fused attention",
        "Has a Hugging Face model use scaled_dot_product_attention",
        'model.set_attn_implementation("sdpa")',
        (
            Need(
                lambda model: "eager attention" in model.kinds, "It is for a Hugging Face model with eager attention."
            ),
            _COPIES,
        ),
        group="attention",
    ),
    SpeedUp(
        "folded batch norm",
        "Folds each batch norm into the layer before it",
        "model = fuse(model, inplace=True)",
        (_has("BatchNorm2d", "BatchNorm1d", "BatchNorm3d"), _INFERENCE),
        imports="from torch.fx.experimental.optimization import fuse",
        changes_weights=True,
    ),
    SpeedUp(
        "channels last",
        "Stores convolutions' weights and activations as NHWC",
        "model.to(memory_format=torch.channels_last)",
        (_has("Conv2d", "ConvTranspose2d"),),
        changes_weights=True,
        helps_with=(*_HALVES, *(f"autocast to {dtype}" for dtype in _HALVES)),
    ),
    SpeedUp(
        "cudnn.benchmark",
        "Has cuDNN time its kernels for each shape of convolution",
        "torch.backends.cudnn.benchmark = True",
        (_CUDA, _has("Conv2d", "Conv1d", "Conv3d", "ConvTranspose2d")),
        changes_process=True,
        is_static=True,
        seconds=6,
    ),
    SpeedUp(
        "int8",
        "Quantises linear layers to int8, with torch.ao",
        _int8,
        (
            _has("Linear"),
            _INFERENCE,
            _CPU,
            _FLOAT32,
            Need(lambda model: "torch.ao" in model.packages, "This torch has moved quantisation to torchao."),
        ),
        group="precision",
        changes_weights=True,
        is_lossy=True,
    ),
    SpeedUp(
        "int8 with torchao",
        "Quantises linear layers to int8, with torchao",
        "quantize_(model, Int8DynamicActivationInt8WeightConfig())",
        (_has("Linear"), _INFERENCE, _installed("torchao")),
        imports="from torchao.quantization import Int8DynamicActivationInt8WeightConfig, quantize_",
        group="precision",
        changes_weights=True,
        is_lossy=True,
    ),
    SpeedUp(
        "TF32",
        "Lets float32 products and convolutions use tensor cores",
        "torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True",
        (_CUDA, _FLOAT32, _native("tf32")),
        group="precision",
        changes_process=True,
        is_lossy=True,
        seconds=6,
    ),
    *_precisions("bfloat16"),
    *_precisions("float16"),
    SpeedUp(
        "torch.compile",
        "Compiles it into fused kernels",
        lambda model: f"model.forward = {_compiling(model)}",
        (_COMPILER,),
        group="engine",
        seconds=30,
    ),
    SpeedUp(
        "torch.compile, frozen",
        "Compiles it with its weights as constants",
        'model.forward = torch.compile(model.forward, options={"freezing": True})\n'
        "model.forward = torch.no_grad()(torch._inductor.config.patch(freezing=True)(model.forward))",
        (_INFERENCE, _COMPILER),
        imports="import torch._inductor.config",
        group="engine",
        seconds=30,
    ),
    SpeedUp(
        "torch.compile, static",
        "Compiles it for each shape apart",
        lambda model: f"model.forward = {_compiling(model, is_static=True)}",
        (_COMPILER, Need(lambda model: model.forms > 1, "With one shape, torch.compile is static already.")),
        group="engine",
        is_static=True,
        seconds=60,
    ),
    _compiled_with_graphs("reduce-overhead", "Compiles it, with CUDA graphs", 30),
    _compiled_with_graphs("max-autotune", "Compiles it, and searches for the best kernels", 120),
    SpeedUp(
        "CUDA graphs",
        "Records its kernels once, and replays them without Python",
        "model.forward = copying(graphed(model.forward))",
        (_CUDA, _INFERENCE, _PLAIN_INPUTS),
        helpers=recipe_helpers.GRAPHED + "\n" + recipe_helpers.COPYING,
        imports="from torch.utils._pytree import tree_flatten, tree_unflatten",
        group="engine",
        changes_process=True,
        is_static=True,
    ),
    SpeedUp(
        "ONNX Runtime",
        "Exports it to ONNX, and runs that",
        "model.forward = in_onnx_runtime(model)",
        (_CPU, _INFERENCE, _PLAIN_INPUTS, _installed("onnxruntime", "onnxscript"), _EXPORTS),
        helpers=recipe_helpers.ONNX,
        imports="import contextlib\nimport io\nimport pickle\nimport tempfile\nimport onnxruntime\n"
        "import torch.fx.experimental._config",
        group="runtime",
        changes_process=True,
        seconds=20,
    ),
    _attention("flash", "FLASH_ATTENTION"),
    _attention("memory-efficient", "EFFICIENT_ATTENTION", _CUDA),
    _attention("cuDNN", "CUDNN_ATTENTION", _CUDA),
    _attention("unfused", "MATH"),
    SpeedUp(
        "inference mode", "Skips all of autograd's bookkeeping", _wrapping("torch.inference_mode()"), (_INFERENCE,)
    ),
]


def offered(threads: int) -> dict[str, SpeedUp]:
    """By name, in the order of a recipe's lines."""
    return {each.name: each for each in [*map(_threads, [1, max(1, threads // 2)]), *_ALL]}


def why_not(step: SpeedUp, model: ModelFacts) -> str | None:
    needs = (
        *step.needs,
        *[_FEW_SHAPES] * step.is_static,
        *[_COPIES] * (step.changes_weights and not model.is_training),
    )
    return next((need.otherwise for need in needs if not need.holds(model)), None)

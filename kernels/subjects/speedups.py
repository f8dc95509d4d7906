"""The ways to make a model faster. Each one's code is the very text that the user pastes, and that is timed."""

from collections.abc import Callable

from ..common import units, work
from ..common.model_facts import ModelFacts
from . import recipe_helpers
from .recipe import MORE_THAN_TENSORS, Need, SpeedUp, Text

YARDSTICK = "torch.compile"
"""The speed-up that may race beside a model's candidates."""


def _has(*kinds: str) -> Need:
    return Need(lambda model: set(kinds) & set(model.kinds), f"The model has no {kinds[0]} layer.")


def _lacks(word: str, otherwise: str) -> Need:
    return Need(lambda model: word not in model.kinds, otherwise)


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
_STEP = Need(lambda model: model.is_step, "It is for a training step.")
_GENERATES = Need(lambda model: model.parts.generators, "It is for the generate of a Hugging Face model.")
_HAS_ENTRY = Need(lambda model: "no forward runs" not in model.kinds, "The call runs no module's forward.")
_ONE_SHAPE_A_CALL = _lacks("many shapes in a call", "It is set up again for each shape, and one call has many.")
_NO_GENERATE = Need(
    lambda model: not model.parts.generators, "In generate the cache grows with each token. See static cache, compiled."
)
_FIXES_WEIGHTS = "# It takes the weights as they are now, so load yours first.\n"
_LOSES_KEYS = "# Its linear layers get other state_dict() keys, so load your weights first.\n"
_TREE_MAP = "import functools\nfrom torch.utils._pytree import tree_map_only"
_HALVES = ("bfloat16", "float16")


def _wrapping(wrapper: str) -> str:
    return f"PART.forward = {wrapper}(PART.forward)"


def _precisions(dtype: str) -> list[SpeedUp]:
    def autocast(model: ModelFacts) -> str:
        return f'PART.forward = casting(torch.autocast("{model.device}", torch.{dtype})(PART.forward), torch.float32)'

    def cast(model: ModelFacts) -> str:
        if "float buffers" not in model.kinds:
            return f"PART.to(torch.{dtype})"
        return (
            "# Buffers, such as rotary frequencies, stay in float32.\n"
            "for weight in (each for each in PART.parameters() if each.dim() > 1 and each.is_floating_point()):\n"
            f"    weight.data = weight.data.to(torch.{dtype})"
        )

    def casting(model: ModelFacts) -> str:
        return (
            autocast(model)
            if "float buffers" in model.kinds
            else f"PART.forward = casting(PART.forward, torch.{dtype})"
        )

    unscaled = Need(lambda model: not (model.is_step and dtype == "float16"), "Its steps would need a GradScaler.")
    shared = {"helpers": recipe_helpers.CASTING, "imports": _TREE_MAP, "group": "precision", "is_lossy": True}
    return [
        SpeedUp(
            dtype,
            f"Casts the weights to {dtype}, and computes in that",
            cast,
            casting,
            needs=(_FLOAT32, _native(dtype), _INFERENCE),
            changes_weights=True,
            **shared,  # type: ignore[arg-type]
        ),
        SpeedUp(
            f"autocast to {dtype}",
            f"Runs products and convolutions in {dtype}, with float32 weights",
            wraps=autocast,
            needs=(_FLOAT32, _native(dtype), unscaled),
            **shared,  # type: ignore[arg-type]
        ),
    ]


def _int8(model: ModelFacts) -> str:
    engine = 'torch.backends.quantized.engine = "qnnpack"\n' * ("no int8 engine" in model.packages)
    quantise = "torch.ao.quantization.quantize_dynamic(PART, {torch.nn.Linear}, torch.qint8, inplace=True)"
    return _LOSES_KEYS + engine + quantise


def _attention(name: str, backend: str, *needs: Need) -> SpeedUp:
    return SpeedUp(
        f"{name} attention",
        f"Holds attention to torch's {name} kernel",
        wraps=_wrapping(f"sdpa_kernel(SDPBackend.{backend})"),
        needs=(_ATTENDS, *needs),
        usually_needs=(
            Need(lambda model: not model.parts.generators, "It seldom helps one token at a time."),
            Need(lambda model: name != "flash" or model.device != "cpu", "On a CPU torch takes it wherever it can."),
        ),
        imports="from torch.nn.attention import SDPBackend, sdpa_kernel",
        aims_at=(work.ATTENTION,),
        group="attention",
    )


def _compiling(model: ModelFacts, mode: str = "", is_static: bool = False, what: str = "PART.forward") -> str:
    arguments = [what, *["dynamic=False"] * is_static]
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
        wraps=lambda model: (
            f"PART.forward = {'cloning' if model.is_training else 'copying'}({_compiling(model, mode)})"
        ),
        needs=(_CUDA, _COMPILER, _NO_GENERATE),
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
        needs=(_CPU, Need(lambda model: model.threads > count, "The run has no more threads than that.")),
        group="threads",
        helps_with=("torch.compile", "ONNX Runtime"),  # On several threads, their scatters need atomics or may race.
        changes_process=True,
        seconds=6,
    )


def _onnx_imports(model: ModelFacts) -> str:
    trees = "from torch.utils._pytree import tree_flatten as split, tree_unflatten as join"
    modules = ["contextlib", "functools", "tempfile", "onnxruntime", "torch.fx.experimental._config"]
    is_plain = MORE_THAN_TENSORS not in model.kinds
    return "\n".join([*(f"import {name}" for name in modules), trees if is_plain else "import io\nimport pickle"])


def _generating(
    name: str, does: str, settings: Callable[[ModelFacts], str], *needs: Need, before: Text = ""
) -> SpeedUp:
    return SpeedUp(
        name,
        does,
        changes=before,
        wraps=lambda model: f"PART.generate = overriding(PART.generate, use_cache=True{settings(model)})",
        parts=lambda model: model.parts.generators,
        needs=(_GENERATES, *needs),
        helpers=recipe_helpers.OVERRIDING,
        imports="import functools" + "\nimport transformers" * bool(before),
        aims_at=() if before else (work.ATTENTION,),
        group="cache",
        seconds=40 if before else 0,
    )


def _optimizer(form: str, does: str, *needs: Need) -> SpeedUp:
    other = "foreach" if form == "fused" else "fused"
    return SpeedUp(
        f"{form} optimizer",
        does,
        prepares="for group in optimizer.param_groups:  # Before its first step, and before its state is loaded.\n"
        f"    group.update({form}=True, {other}=False)",
        needs=(
            _STEP,
            Need(lambda m: f"can be {form}" in m.kinds, f"The optimizer is fused or {form} already, or cannot be."),
            *needs,
        ),
        aims_at=(work.OPTIMIZER,),
        group="optimizer",
    )


# In the order of a recipe's lines.
_ALL = [
    SpeedUp(
        "fused attention",
        "Has a Hugging Face model use scaled_dot_product_attention",
        'PART.set_attn_implementation("sdpa")',
        needs=(
            Need(
                lambda model: "eager attention" in model.kinds, "It is for a Hugging Face model with eager attention."
            ),
            _COPIES,
        ),
        aims_at=(work.ATTENTION,),
        group="attention",
    ),
    SpeedUp(
        "folded batch norm",
        "Folds each batch norm into the layer before it",
        wraps=f"{_FIXES_WEIGHTS}PART.forward = fuse(PART, inplace=True).forward",
        needs=(
            _has("BatchNorm2d", "BatchNorm1d", "BatchNorm3d"),
            _INFERENCE,
            _lacks("nothing to fold", "No batch norm runs right after a convolution or a linear layer."),
        ),
        imports="from torch.fx.experimental.optimization import fuse",
        aims_at=(work.NORMALISATION,),
        changes_weights=True,
    ),
    SpeedUp(
        "channels last",
        "Stores convolutions' weights and activations as NHWC",
        "PART.to(memory_format=torch.channels_last)",
        needs=(_has("Conv2d", "ConvTranspose2d"),),
        aims_at=(work.CONVOLUTIONS,),
        changes_weights=True,
        helps_with=(*_HALVES, *(f"autocast to {dtype}" for dtype in _HALVES)),
    ),
    SpeedUp(
        "cudnn.benchmark",
        "Has cuDNN time its kernels for each shape of convolution",
        "torch.backends.cudnn.benchmark = True",
        needs=(_CUDA, _has("Conv2d", "Conv1d", "Conv3d", "ConvTranspose2d")),
        aims_at=(work.CONVOLUTIONS,),
        changes_process=True,
        is_static=True,
        seconds=6,
    ),
    SpeedUp(
        "int8",
        "Quantises linear layers to int8, with torch.ao",
        _int8,
        needs=(
            _has("Linear"),
            _INFERENCE,
            _CPU,
            _FLOAT32,
            Need(lambda model: "torch.ao" in model.packages, "This torch has moved quantisation to torchao."),
            _lacks("no plain linear layer runs", "It changes only nn.Linear itself, and the call runs none."),
        ),
        aims_at=(work.PRODUCTS,),
        group="precision",
        changes_weights=True,
        is_lossy=True,
    ),
    SpeedUp(
        "int8 with torchao",
        "Quantises linear layers to int8, with torchao",
        f"{_FIXES_WEIGHTS}quantize_(PART, Int8DynamicActivationInt8WeightConfig())",
        needs=(
            _has("Linear"),
            _INFERENCE,
            _installed("torchao"),
            _lacks("no linear layer runs", "The call runs no linear layer."),
        ),
        imports="from torchao.quantization import Int8DynamicActivationInt8WeightConfig, quantize_",
        aims_at=(work.PRODUCTS,),
        group="precision",
        changes_weights=True,
        is_lossy=True,
    ),
    SpeedUp(
        "TF32",
        "Lets float32 products and convolutions use tensor cores",
        "torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True",
        needs=(_CUDA, _FLOAT32, _native("tf32")),
        aims_at=(work.PRODUCTS, work.CONVOLUTIONS),
        group="precision",
        changes_process=True,
        is_lossy=True,
        seconds=6,
    ),
    *_precisions("bfloat16"),
    *_precisions("float16"),
    SpeedUp(
        "checkpointing",
        "Computes each block's activations again in the backward pass, in place of keeping them",
        wraps=lambda model: (
            'PART.gradient_checkpointing_enable({"use_reentrant": False})'
            if "own checkpointing" in model.kinds
            else "PART.forward = checkpointed(PART)"
        ),
        parts=lambda model: model.parts.tops if "own checkpointing" in model.kinds else model.parts.blocks,
        needs=(
            Need(lambda model: model.is_training, "It is for training."),
            Need(lambda model: model.has_memory_limit, "It costs time to save memory, so it needs a memory limit."),
            Need(lambda model: model.parts.blocks or "own checkpointing" in model.kinds, "No block is repeated."),
            _COPIES,
        ),
        helpers=lambda model: recipe_helpers.CHECKPOINTED * ("own checkpointing" not in model.kinds),
        imports=lambda model: (
            "import contextlib\nimport functools\nimport torch.utils.checkpoint"
            * ("own checkpointing" not in model.kinds)
        ),
        group="engine",
        saves_memory=True,
    ),
    SpeedUp(
        "torch.compile",
        "Compiles it into fused kernels",
        wraps=lambda model: f"PART.forward = {_compiling(model)}",
        needs=(_COMPILER,),
        usually_needs=(_lacks("takes a static cache", "static cache, compiled stands for it."),),
        group="engine",
        tries_parts=True,
        seconds=30,
    ),
    SpeedUp(
        "torch.compile, with the loss",
        "Compiles it and its loss as one",
        prepares=lambda model: f"loss = {_compiling(model, what='loss')}",
        needs=(_STEP, _COMPILER),
        group="engine",
        seconds=30,
    ),
    SpeedUp(
        "torch.compile, frozen",
        "Compiles it with its weights as constants",
        wraps=f'{_FIXES_WEIGHTS}PART.forward = torch.compile(PART.forward, options={{"freezing": True}})\n'
        "PART.forward = torch.no_grad()(torch._inductor.config.patch(freezing=True)(PART.forward))",
        needs=(_INFERENCE, _COMPILER, _NO_GENERATE),
        imports="import torch._inductor.config",
        group="engine",
        seconds=30,
    ),
    SpeedUp(
        "torch.compile, static",
        "Compiles it for each shape apart",
        wraps=lambda model: f"PART.forward = {_compiling(model, is_static=True)}",
        needs=(
            _COMPILER,
            _NO_GENERATE,
            Need(lambda model: model.forms > 1, "With one shape, torch.compile is static already."),
        ),
        group="engine",
        is_static=True,
        seconds=60,
    ),
    _compiled_with_graphs("reduce-overhead", "Compiles it, with CUDA graphs", 30),
    _compiled_with_graphs("max-autotune", "Compiles it, and searches for the best kernels", 120),
    SpeedUp(
        "CUDA graphs",
        "Records its kernels once, and replays them without Python",
        wraps="PART.forward = copying(graphed(PART.forward))",
        needs=(_CUDA, _INFERENCE, _PLAIN_INPUTS),
        helpers=recipe_helpers.GRAPHED + "\n" + recipe_helpers.COPYING,
        imports="import functools\nfrom torch.utils._pytree import tree_flatten, tree_unflatten",
        group="engine",
        changes_process=True,
        is_static=True,
    ),
    SpeedUp(
        "ONNX Runtime",
        "Exports it to ONNX, and runs that",
        wraps=f"{_FIXES_WEIGHTS}PART.forward = in_onnx_runtime(copy.copy(PART), exports={{}})",
        needs=(_CPU, _INFERENCE, _PLAIN_INPUTS, _installed("onnxruntime", "onnxscript"), _EXPORTS),
        helpers=lambda model: (
            (recipe_helpers.SPLITTING + "\n") * (MORE_THAN_TENSORS in model.kinds) + recipe_helpers.ONNX
        ),
        imports=_onnx_imports,
        group="runtime",
        changes_process=True,
        tries_parts=True,
        seconds=20,
    ),
    _attention("flash", "FLASH_ATTENTION"),
    _attention("memory-efficient", "EFFICIENT_ATTENTION", _CUDA),
    _attention("cuDNN", "CUDNN_ATTENTION", _CUDA),
    _attention("unfused", "MATH"),
    _generating(
        "cache",
        "Keeps the keys and values of earlier tokens",
        lambda _: "",
        Need(lambda model: "cache off" in model.kinds, "The cache is on already."),
    ),
    _generating(
        "static cache",
        "Allocates the whole cache at once",
        lambda _: ', cache_implementation="static", disable_compile=True',
        _lacks("static cache", "The cache is static already."),
    ),
    _generating(
        "static cache, compiled",
        "Allocates the whole cache at once, and compiles the step that makes a token",
        lambda _: ', cache_implementation="static", compile_config=step',
        _COMPILER,
        before=lambda model: (
            "step = transformers.CompileConfig()"
            if model.device == "cuda"
            else 'step = transformers.CompileConfig(mode="default")\n'
            "step._compile_all_devices = True  # Otherwise it compiles only on a card."
        ),
    ),
    _optimizer("fused", "Updates each weight in one kernel"),
    _optimizer("foreach", "Updates all the weights together, one operation at a time", _CPU),
    SpeedUp(
        "inference mode",
        "Skips all of autograd's bookkeeping",
        wraps=lambda model: _wrapping("torch.inference_mode()").replace(
            "forward", "generate" if model.parts.generators else "forward"
        ),
        parts=lambda model: model.parts.generators or model.parts.entries,
        needs=(_INFERENCE,),
    ),
]


def offered(threads: int) -> dict[str, SpeedUp]:
    """By name, in the order of a recipe's lines."""
    return {each.name: each for each in [*map(_threads, [1, max(1, threads // 2)]), *_ALL]}


def why_not(step: SpeedUp, model: ModelFacts, is_named: bool = True) -> str | None:
    is_on_top = list(step.parts(model)) == model.parts.tops == ["model"]
    needs = (
        *step.needs,
        *[_FEW_SHAPES, _ONE_SHAPE_A_CALL] * step.is_static,
        *[_HAS_ENTRY] * bool(step.wraps),
        # A shallow copy shares all but the top module.
        *[_COPIES] * bool((step.changes_weights and not model.is_training) or (step.wraps and not is_on_top)),
    )
    if not is_named:
        needs += tuple(Need(holds, f"{why} Name it with --variant to try it.") for holds, why in step.usually_needs)
    return next((need.otherwise for need in needs if not need.holds(model)), None)

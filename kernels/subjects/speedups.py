"""The ways to make a model faster. Each one's code is the very text that the user pastes, and that is timed."""

import dataclasses
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..common import units
from ..common.messages import ModelFacts

YARDSTICK = "torch.compile"
"""The speed-up that may race beside a model's candidates."""


class Need(NamedTuple):
    holds: Callable[[ModelFacts], object]
    otherwise: str


@dataclass(frozen=True)
class SpeedUp:
    name: str
    does: str
    code: str
    """Lines that rebind `model`, in which DEVICE stands for its device."""
    needs: tuple[Need, ...] = ()
    helpers: str = ""
    imports: str = ""
    group: str = ""
    """A recipe takes one speed-up from each."""
    changes_model: bool = False
    """So it works on a copy, except in training, where an optimiser holds the weights."""
    changes_process: bool = False
    """It sets something global, or has threads of its own that would disturb a rival's."""
    is_lossy: bool = False
    seconds: float = 0
    """Roughly what setting it up takes, for the time that is left."""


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

_CASTING = """
def casting(model, dtype):
    def cast(value, dtype):
        return tree_map_only(torch.Tensor, lambda t: t.to(dtype) if t.is_floating_point() else t, value)

    return lambda *args, **kwargs: cast(model(*cast(args, dtype), **cast(kwargs, dtype)), torch.float32)
"""
_TREE_MAP = "from torch.utils._pytree import tree_map_only"

_GRAPHED = """
def graphed(model):
    graphs = {}

    def call(*args, **kwargs):
        leaves, spec = tree_flatten((args, kwargs))
        key = str([(t.shape, t.dtype) if torch.is_tensor(t) else t for t in leaves])
        if key not in graphs:
            held = [t.clone() if torch.is_tensor(t) else t for t in leaves]
            args, kwargs = tree_unflatten(held, spec)
            graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.no_grad(), torch.cuda.stream(stream):
                for _ in range(3):
                    model(*args, **kwargs)
            torch.cuda.current_stream().wait_stream(stream)
            with torch.no_grad(), torch.cuda.graph(graph):
                graphs[key] = graph, held, model(*args, **kwargs)
        graph, held, result = graphs[key]
        for mine, given in zip(held, leaves):
            if torch.is_tensor(given):
                mine.copy_(given)
        graph.replay()
        return copy.deepcopy(result)  # The next replay writes over it.

    return call
"""

_ONNX = """
class Splitter(pickle.Pickler):
    def persistent_id(self, value):
        if torch.is_tensor(value):
            self.tensors.append(value)
            return len(self.tensors) - 1


class Joiner(pickle.Unpickler):
    def persistent_load(self, number):
        return self.tensors[number]


def split(value):
    # Its tensors, also those in a cache, and an outline of all else.
    splitter = Splitter(outline := io.BytesIO())
    splitter.tensors = []
    splitter.dump(value)
    return splitter.tensors, outline.getvalue()


def join(tensors, outline):
    joiner = Joiner(io.BytesIO(outline))
    joiner.tensors = tensors
    return joiner.load()


def in_onnx_runtime(model):
    sessions = {}

    def export(tensors, outline):
        class Flat(torch.nn.Module):
            def forward(self, *tensors):
                args, kwargs = join(tensors, outline)
                results, outline_of_results = split(self.model(*args, **kwargs))
                outlines.append(outline_of_results)
                return results

        flat, outlines, options = Flat().eval(), [], onnxruntime.SessionOptions()
        flat.model, options.intra_op_num_threads = model, torch.get_num_threads()
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            names = [f"input{number}" for number in range(len(tensors))]
            exported = torch.onnx.export(flat, tuple(tensors), input_names=names, dynamo=True, verbose=False)
            exported.save(f"{folder}/m.onnx")
            return onnxruntime.InferenceSession(f"{folder}/m.onnx", options, ["CPUExecutionProvider"]), outlines[0]

    def call(*args, **kwargs):
        tensors, outline = split((args, kwargs))
        key = outline, *((t.shape, t.dtype) for t in tensors)
        if key not in sessions:
            sessions[key] = export(tensors, outline)
        session, outline = sessions[key]
        feed = {each.name: tensors[int(each.name[5:])].numpy(force=True) for each in session.get_inputs()}
        return join([torch.from_numpy(array) for array in session.run(None, feed)], outline)

    return call
"""


def _precisions(dtype: str) -> list[SpeedUp]:
    shared = {"helpers": _CASTING, "imports": _TREE_MAP, "group": "precision"}
    return [
        SpeedUp(
            dtype,
            f"Casts the weights and the inputs to {dtype}",
            f"model = casting(model.to(torch.{dtype}), torch.{dtype})",
            (_FLOAT32, _native(dtype), _INFERENCE),
            changes_model=True,
            is_lossy=True,
            **shared,  # type: ignore[arg-type]
        ),
        SpeedUp(
            f"autocast to {dtype}",
            f"Runs products and convolutions in {dtype}, with float32 weights",
            f'model = casting(torch.autocast("DEVICE", torch.{dtype})(model), torch.float32)',
            (_FLOAT32, _native(dtype)),
            is_lossy=True,
            **shared,  # type: ignore[arg-type]
        ),
    ]


def _attention(name: str, backend: str, *needs: Need) -> SpeedUp:
    return SpeedUp(
        f"{name} attention",
        f"Holds attention to torch's {name} kernel",
        f"model = sdpa_kernel(SDPBackend.{backend})(model)",
        (_ATTENDS, *needs),
        imports="from torch.nn.attention import SDPBackend, sdpa_kernel",
        group="attention",
    )


def _compiled(name: str, does: str, arguments: str, *needs: Need, seconds: float = 30) -> SpeedUp:
    code = f"model = torch.compile(model, dynamic=False{arguments})"
    return SpeedUp(name, does, code, (*needs, _COMPILER), group="engine", seconds=seconds)


def _threads(count: int) -> SpeedUp:
    return SpeedUp(
        units.counted(count, "thread"),
        "Uses fewer CPU threads, which a small model may not fill",
        f"torch.set_num_threads({count})",
        (_CPU, Need(lambda model: model.threads > count, "The run has no more threads than that.")),
        group="threads",
        changes_process=True,
        seconds=6,
    )


# In the order of a recipe's lines: what changes the module comes before what wraps it.
_ALL = [
    SpeedUp(
        "fused attention",
        "Has a Hugging Face model use scaled_dot_product_attention",
        'model.set_attn_implementation("sdpa")',
        (Need(lambda model: "eager attention" in model.kinds, "It is for a Hugging Face model with eager attention."),),
        group="attention",
        changes_model=True,
    ),
    SpeedUp(
        "folded batch norm",
        "Folds each batch norm into the layer before it",
        "model = fuse(model, inplace=True)",
        (_has("BatchNorm2d", "BatchNorm1d", "BatchNorm3d"), _INFERENCE),
        imports="from torch.fx.experimental.optimization import fuse",
        changes_model=True,
    ),
    SpeedUp(
        "channels last",
        "Stores convolutions' weights and activations as NHWC",
        "model = model.to(memory_format=torch.channels_last)",
        (_has("Conv2d", "ConvTranspose2d"),),
        changes_model=True,
    ),
    SpeedUp(
        "int8",
        "Quantises linear layers to int8, with torch.ao",
        "model = torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear}, torch.qint8, inplace=True)",
        (
            _has("Linear"),
            _INFERENCE,
            _CPU,
            _FLOAT32,
            Need(lambda model: "torch.ao" in model.packages, "This torch has moved quantisation to torchao."),
        ),
        group="precision",
        changes_model=True,
        is_lossy=True,
    ),
    SpeedUp(
        "int8 with torchao",
        "Quantises linear layers to int8, with torchao",
        "quantize_(model, Int8DynamicActivationInt8WeightConfig())",
        (_has("Linear"), _INFERENCE, _installed("torchao")),
        imports="from torchao.quantization import Int8DynamicActivationInt8WeightConfig, quantize_",
        group="precision",
        changes_model=True,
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
    _compiled("torch.compile", "Compiles it into fused kernels", ""),
    dataclasses.replace(
        _compiled("torch.compile, frozen", "Compiles it with its weights as constants", "", _INFERENCE),
        code='model = torch.compile(model, dynamic=False, options={"freezing": True})\n'
        "model = torch.no_grad()(torch._inductor.config.patch(freezing=True)(model))",
        imports="import torch._inductor.config",
    ),
    _compiled("torch.compile, reduce-overhead", "Compiles it, with CUDA graphs", ', mode="reduce-overhead"', _CUDA),
    _compiled(
        "torch.compile, max-autotune",
        "Compiles it, and searches for the best kernels",
        ', mode="max-autotune"',
        _CUDA,
        seconds=120,
    ),
    SpeedUp(
        "CUDA graphs",
        "Records its kernels once, and replays them without Python",
        "model = graphed(model)",
        (_CUDA, _INFERENCE, _PLAIN_INPUTS),
        helpers=_GRAPHED,
        imports="import copy\nfrom torch.utils._pytree import tree_flatten, tree_unflatten",
        group="engine",
    ),
    SpeedUp(
        "ONNX Runtime",
        "Exports it to ONNX, and runs that",
        "model = in_onnx_runtime(model)",
        (_CPU, _INFERENCE, _PLAIN_INPUTS, _installed("onnxruntime", "onnxscript")),
        helpers=_ONNX,
        imports="import io\nimport pickle\nimport tempfile\nimport onnxruntime",
        group="runtime",
        changes_process=True,
        seconds=20,
    ),
    _attention("flash", "FLASH_ATTENTION"),
    _attention("memory-efficient", "EFFICIENT_ATTENTION", _CUDA),
    _attention("cuDNN", "CUDNN_ATTENTION", _CUDA),
    _attention("unfused", "MATH"),
    SpeedUp(
        "inference mode", "Skips all of autograd's bookkeeping", "model = torch.inference_mode()(model)", (_INFERENCE,)
    ),
]


def offered(threads: int) -> dict[str, SpeedUp]:
    """By name, in the order of a recipe's lines."""
    return {each.name: each for each in [*map(_threads, [1, max(1, threads // 2)]), *_ALL]}


def why_not(step: SpeedUp, model: ModelFacts) -> str | None:
    return next((need.otherwise for need in step.needs if not need.holds(model)), None)


def recipe(steps: Sequence[SpeedUp], model: ModelFacts) -> str:
    """Plain Python that defines `speed_up`."""
    lines = [step.code.replace("DEVICE", model.device) for step in steps]
    if model.is_training and "dropout" in model.kinds:  # So that it drops what eager mode does, and can be checked.
        lines = [line.replace("dynamic=False)", 'dynamic=False, options={"fallback_random": True})') for line in lines]
    imports = ["import torch", *(line for step in steps for line in step.imports.splitlines())]
    if any(step.changes_model for step in steps) and not model.is_training:
        lines, imports = ["model = copy.deepcopy(model)", *lines], ["import copy", *imports]
    body = textwrap.indent("\n".join([*lines, "return model"]), "    ")
    helpers = dict.fromkeys(step.helpers.strip() for step in steps if step.helpers)
    header = "\n".join(sorted(set(imports), key=lambda line: (line.startswith("from"), line)))
    return "\n\n\n".join([header, f"def speed_up(model):\n{body}", *helpers]) + "\n"

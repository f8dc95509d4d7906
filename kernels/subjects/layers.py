"""One layer of a model, at its real shapes, as something to race."""

import ast
import contextlib
import math
from typing import Any

from ..common import model_source
from ..common.messages import PASS, STEP
from ..common.units import Params
from ..schema.comparison import Comparison, Snippet
from ..schema.records import Layer
from ..schema.request import ModelFile, Request

_FROM_THE_MODEL = """

import copy, functools, torch

layer = model = Model(*{arguments})
for step in {name!r}.split("."):
    step = int(step) if type(layer) in (list, tuple) else step
    layer = layer[step] if isinstance(layer, (dict, list, tuple)) else getattr(layer, step)
seen, given, own = [], {first}, {function}
hook = layer.eval().register_forward_pre_hook(lambda _, *call: seen.append(copy.deepcopy(call)), with_kwargs=True)
with torch.no_grad():
    run = functools.partial(own, model) if own else model
    run(**given) if hasattr(given, "keys") else run(*given if isinstance(given, (list, tuple)) else [given])
hook.remove()
shapes = lambda call: [list(t.shape) for t in [*call[0], *call[1].values()] if torch.is_tensor(t)]
args, kwargs = next(call for call in seen if shapes(call) == {shapes})
del model, seen, given, hook, shapes, step, own, run
"""


def _arguments(layer: Layer) -> tuple[list[Any], dict[str, Any]] | None:
    """Those of its constructor. An imported run's definition could be any code, so only literals count."""
    with contextlib.suppress(SyntaxError, ValueError, AttributeError, TypeError, RecursionError):
        call: Any = ast.parse(layer.definition, mode="eval").body
        if ast.unparse(call.func) == f"torch.nn.{layer.kind}":
            return list(map(ast.literal_eval, call.args)), {k.arg: ast.literal_eval(k.value) for k in call.keywords}
    return None


def _sizes(layer: Layer) -> tuple[str, Params] | None:
    if len(layer.shapes) != 1 or not layer.shapes[0] or not (found := _arguments(layer)):
        return None
    (shape,), (given, named) = layer.shapes, found
    rows = math.prod(shape[:-1])
    if layer.kind == "Linear":
        return "matmul", {"m": rows, "k": shape[-1], "n": named["out_features"]}
    if layer.kind in ("LayerNorm", "RMSNorm") and len(given[0]) == 1:
        return "norm", {"tokens": rows, "width": shape[-1], "kind": "rms" if layer.kind == "RMSNorm" else "layer"}
    if layer.kind == "Embedding":
        return "lookup", {"tokens": math.prod(shape), "rows": given[0], "width": given[1]}
    if layer.kind == "Softmax" and named.get("dim") in (-1, len(shape) - 1):
        return "softmax", {"rows": rows, "columns": shape[-1]}
    if layer.kind == "Conv2d" and len(shape) == 4:
        side = named["kernel_size"][0]
        # The experiment's is square, and keeps the size and the channels.
        is_like = (named["kernel_size"], named["stride"], named.get("padding", (0, 0))) == (
            (side,) * 2,
            (1, 1),
            (side // 2,) * 2,
        )
        if (
            is_like
            and side % 2
            and given[0] == given[1]
            and shape[2] == shape[3]
            and not {"dilation", "padding_mode"} & named.keys()
        ):
            return "conv", {
                "batch": shape[0],
                "channels": shape[1],
                "side": shape[2],
                "window": side,
                "groups": named.get("groups", 1),
            }
    return None


def _pass_of(params: Params) -> Any:
    """A layer alone has no loss to train on."""
    return "both" if params[PASS] == STEP else params[PASS]


def as_experiment(layer: Layer, params: Params, dtype: str) -> Request | None:
    """Where a built-in experiment computes the same."""
    with contextlib.suppress(KeyError, IndexError, TypeError):
        if found := _sizes(layer):
            return Request(experiment=found[0], fixed=found[1] | {PASS: _pass_of(params)}, dtype=dtype)
    return None


def as_comparison(layer: Layer, file: ModelFile, params: Params, dtype: str) -> Comparison | None:
    """None for a layer of the user's own in a model from Python, whose code is not at hand."""
    if _arguments(layer) and layer.shapes and "Embedding" not in layer.kind:
        drawn = ", ".join(f"torch.randn({shape})" for shape in layer.shapes)
        inputs, call = f"layer = {layer.definition}.eval()\nargs = [{drawn}]", "(*args)"
    elif file.sent_axes is None:
        arguments = "get_init_inputs()" if "get_init_inputs" in file.source else "[]"
        first = "next(iter(get_examples()))" if "get_examples" in file.source else "get_inputs()"
        function = 'globals().get("loss") or ' * (params[PASS] == STEP) + 'globals().get("call")'
        fields = {"arguments": arguments, "first": first, "function": function}
        found = _FROM_THE_MODEL.format(name=layer.name, shapes=layer.shapes, **fields)
        inputs, call = model_source.at(file.source, params) + found, "(*args, **kwargs)"
    else:
        return None
    variants = [
        Snippet(name="as written", framework="torch", code=f"layer{call}"),
        Snippet(
            name="torch.compile", framework="torch", setup="compiled = torch.compile(layer)", code=f"compiled{call}"
        ),
    ]
    title = f"{layer.name} of {file.name}"[:500]
    return Comparison(title=title, dtype=dtype, inputs=inputs, axes={PASS: [_pass_of(params)]}, variants=variants)

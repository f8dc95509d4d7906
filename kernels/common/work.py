"""The kinds of work that a call's time is split into, and which kind an operator or a layer does."""

import re

PRODUCTS = "matrix products"
CONVOLUTIONS = "convolutions"
ATTENTION = "attention"
NORMALISATION = "normalisation"
ELEMENTWISE = "elementwise"
COPIES = "copies"
OTHER = "other operators"
OPTIMIZER = "the optimizer"
BETWEEN = "Python between operators"
UNPLACED = "not placed"
HEAVY = (ATTENTION, CONVOLUTIONS, PRODUCTS)
LIGHT = (NORMALISATION, ELEMENTWISE, COPIES, OTHER)
"""Those that compilers fuse."""
KINDS = (PRODUCTS, CONVOLUTIONS, ATTENTION, *LIGHT, OPTIMIZER, BETWEEN, UNPLACED)
# For the names of torch's operators, ONNX's and a GPU's kernels, in lower case. The first that matches counts.
_BY_NAME = {
    ATTENTION: r"attention|attn|fmha|flash_(fwd|bwd)|sdpa",
    CONVOLUTIONS: r"conv(?!ert)|[wd]grad|fprop",
    PRODUCTS: r"(?<!bi)(?<!tri)linear(?!ize)|^bilinear|matmul|gem[mv]|nvjet|einsum|(^|_)(add|b|badd|addb)?m[mv]_?$"
    r"|^(v|tensor)?dot$",
    NORMALISATION: r"(batch|layer|group|instance|rms|weight)_?norm|softmax",
    COPIES: r"copy|memcpy|clone|contiguous|^(con)?cat|stack$|^to$|type_as|cast|repeat|^tile$|pad(_nd)?$|transpose"
    r"|reorder|gather|^index(_select)?$|^embedding$|^(flip|roll|slice|split|expand)$",
    ELEMENTWISE: r"gelu|relu|silu|hard(swish|tanh|sigmoid)|dropout|^(fill|zero)_$|^(zeros|ones|full)(_like)?$"
    r"|^_foreach_|elementwise|^(where|masked_fill_?)$",
}


def kind_by_name(name: str) -> str | None:
    if re.search(r"upsample|interpolate|resize", name.lower()):  # Some are named bilinear.
        return OTHER
    return next((kind for kind, pattern in _BY_NAME.items() if re.search(pattern, name.lower())), None)


def kind_of_layer(class_name: str) -> str | None:
    """Hugging Face's Conv1D, unlike torch's Conv1d, is a linear layer."""
    return PRODUCTS if class_name == "Conv1D" else kind_by_name(class_name)

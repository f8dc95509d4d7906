from kernels.draw import Draw
from kernels.experiment import Call, Choice, Experiment, Inputs, Module, Size, Tensor, Work, powers


def inputs(draw: Draw, a: int, b: int, c: int) -> Inputs:
    return {"x": draw.uniform(a, b, c), "half": (c + 1) // 2}


def reference(x: Tensor, half: int, question: str) -> Tensor:
    answers = {"new-axis": x[:, None], "last-axis": x[..., :half], "column": x[:, :, 0], "transpose": x.swapaxes(1, 2)}
    return answers[question]


def work(a: int, b: int, c: int, question: str) -> Work:
    elements = a * b * {"last-axis": (c + 1) // 2, "column": 1}.get(question, c)
    return Work(read=elements, written=elements)


experiment = Experiment(
    name="slicing",
    group="Shapes and views",
    question="Do different spellings of the same slice cost differently, and which of them copy?",
    axes=[
        Size("a", 64, 4096, "first axis"),
        Size("b", 128, 4096, "second axis"),
        Size("c", 32, 1024, "last axis"),
        Choice("question", ("new-axis", "last-axis", "column", "transpose"), "which slice"),
    ],
    sweep=("a", powers(0, 10)),
    inputs=inputs,
    reference=reference,
    work=work,
    exact=True,
    differentiable=True,
    opens_with=[
        "none",
        "unsqueeze",
        "reshape",
        "ellipsis",
        "colons",
        "narrow",
        "index",
        "select",
        "gather",
        "swap",
        "swap_copy",
    ],
    frameworks=["torch"],
)


@experiment.variant("torch", "numpy", "paddle", question="new-axis")
def none(x: Tensor) -> Call:
    return lambda: x[:, None]


@experiment.variant("torch", "paddle", question="new-axis")
def unsqueeze(x: Tensor) -> Call:
    return lambda: x.unsqueeze(1)


@experiment.variant("torch", "numpy", "paddle", question="new-axis")
def reshape(x: Tensor, a: int, b: int, c: int) -> Call:
    return lambda: x.reshape((a, 1, b, c))


@experiment.variant("torch", "numpy", "paddle", question="last-axis")
def ellipsis(x: Tensor, half: int) -> Call:
    return lambda: x[..., :half]


@experiment.variant("torch", "numpy", "paddle", question="last-axis")
def colons(x: Tensor, half: int) -> Call:
    return lambda: x[:, :, :half]


@experiment.variant("torch", question="last-axis")
def narrow(x: Tensor, half: int) -> Call:
    return lambda: x.narrow(2, 0, half)


@experiment.variant("torch", "numpy", "paddle", question="column")
def index(x: Tensor) -> Call:
    return lambda: x[:, :, 0]


@experiment.variant("torch", question="column")
def select(x: Tensor) -> Call:
    return lambda: x.select(2, 0)


@experiment.variant("torch", "numpy", "paddle", question="column")
def gather(x: Tensor) -> Call:
    return lambda: x[:, :, [0]].squeeze(2)


@experiment.variant("torch", "numpy", "paddle", question="transpose")
def swap(xp: Module, x: Tensor) -> Call:
    return lambda: xp.moveaxis(x, 1, 2)


@experiment.variant("torch", "paddle", question="transpose")
def swap_copy(xp: Module, x: Tensor) -> Call:
    return lambda: xp.moveaxis(x, 1, 2).contiguous()

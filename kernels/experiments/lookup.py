from kernels.draw import Draw
from kernels.experiment import FLOATS, Call, Experiment, Inputs, Module, Share, Size, Tensor, Work, powers


def inputs(draw: Draw, rows: int, width: int, tokens: int, repeated: float) -> Inputs:
    return {"table": draw.signed(rows, width), "ids": draw.indices(tokens, rows, repeated)}


experiment = Experiment(
    name="lookup",
    group="Model layers",
    question="What is the fastest way to pick rows of a table, above all in the backward pass?",
    axes=[
        Size("tokens", 4096, 2**20, "rows picked"),
        Size("width", 128, 2**13, "features"),
        Size("rows", 2**14, 2**20, "rows of the table"),
        Share("repeated", 0.5, "least share of the picks that repeat another"),
    ],
    sweep=("tokens", powers(6, 14)),
    presets={
        "GPT-2 positions": {"tokens": 4 * 1024, "width": 768, "rows": 1024, "repeated": 0.75},
        "T5 small tokens": {"tokens": 4 * 512, "width": 512, "rows": 32_128, "repeated": 0.5},
        "BERT base tokens": {"tokens": 4 * 512, "width": 768, "rows": 30_522, "repeated": 0.5},
    },
    inputs=inputs,
    reference=lambda table, ids: table[ids],
    work=lambda tokens, width: Work(read=tokens * width, written=tokens * width, scratch=2 * tokens * width),
    exact=True,
    dtypes=FLOATS,
    differentiable=True,
    usual_pass="both",
    opens_with=["index", "index_select", "gather", "embedding"],
    frameworks=["torch"],
)


@experiment.variant("torch")
def index(table: Tensor, ids: Tensor) -> Call:
    return lambda: table[ids]


@experiment.variant("torch")
def index_select(table: Tensor, ids: Tensor) -> Call:
    return lambda: table.index_select(0, ids)


@experiment.variant("torch")
def gather(table: Tensor, ids: Tensor, width: int) -> Call:
    return lambda: table.gather(0, ids[:, None].expand(-1, width))


@experiment.variant("torch")
def embedding(torch: Module, table: Tensor, ids: Tensor) -> Call:
    return lambda: torch.nn.functional.embedding(ids, table)

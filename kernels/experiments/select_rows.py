import numpy as np

from kernels.draw import Draw
from kernels.experiment import Call, Experiment, Inputs, Module, Share, Size, Tensor, Work, powers


def inputs(draw: Draw, rows: int, columns: int, keep: float) -> Inputs:
    x = draw.uniform(1, rows, columns)
    flags = draw.flags(rows, kept=round(rows * keep))
    return {"batch": x, "flags": flags, "indices": draw.positions(flags)}


experiment = Experiment(
    name="select-rows",
    group="Selecting",
    question="How should you pick the rows where a flag is set? (The index forms start from known indices.)",
    axes=[Size("rows", 300, 2**22, "rows"), Size("columns", 4, 1024, "columns"), Share("keep", 0.01, "share kept")],
    sweep=("rows", powers(8, 20)),
    presets={"(300,4) with 3 rows": {"rows": 300, "columns": 4, "keep": 0.01}},
    inputs=inputs,
    reference=lambda batch, flags: batch[0][flags],
    work=lambda rows, columns, keep: Work(read=rows * keep * columns, written=rows * keep * columns, scratch=2 * rows),
    exact=True,
    differentiable=True,
    opens_with=["mask", "nonzero_gather", "index", "batch_index"],
    frameworks=["torch"],
)


@experiment.variant("torch", "numpy", "paddle")
def mask(batch: Tensor, flags: Tensor) -> Call:
    x = batch[0]
    return lambda: x[flags]


@experiment.variant("torch")
def nonzero_gather(batch: Tensor, flags: Tensor) -> Call:
    x = batch[0]
    return lambda: x.index_select(0, flags.nonzero().squeeze(1))


@experiment.variant("numpy", name="nonzero_gather")
def nonzero_gather_numpy(batch: Tensor, flags: Tensor) -> Call:
    x = batch[0]
    return lambda: x.take(np.flatnonzero(flags), axis=0)


@experiment.variant("paddle", name="nonzero_gather")
def nonzero_gather_paddle(paddle: Module, batch: Tensor, flags: Tensor) -> Call:
    x = batch[0]
    return lambda: paddle.gather(x, paddle.nonzero(flags).squeeze(1))  # The way round Paddle 1.8's lack of masks.


@experiment.variant("torch", "numpy", "paddle")
def index(batch: Tensor, indices: Tensor) -> Call:
    x = batch[0]
    return lambda: x[indices]


@experiment.variant("torch", "numpy", "paddle")
def batch_index(batch: Tensor, indices: Tensor) -> Call:
    return lambda: batch[0, indices]

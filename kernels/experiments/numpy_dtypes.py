import numpy as np

from kernels.experiment import Call, Choice, Experiment, Inputs, Module, Size, Tensor, Work

KINDS = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64", "complex64")


def inputs() -> Inputs:
    return {}


experiment = Experiment(
    name="numpy-dtypes",
    group="Making and moving",
    question="Which of torch's dtypes convert to NumPy?",
    axes=[Choice("kind", KINDS, "tensor dtype"), Size("n", 1024, 2**24, "elements")],
    sweep=("kind", KINDS),
    inputs=inputs,
    reference=lambda n: np.ones(n),
    work=lambda n: Work(read=n, written=n, scratch=2 * n),
    exact=True,
    dtypes=["float32"],
    dtype_axis="kind",
    refusals={"unsupported ScalarType": "NumPy has no such dtype. Call .float() first."},
    opens_with=["to_numpy"],
)


@experiment.variant("torch")
def to_numpy(torch: Module, n: int, kind: str, as_input: Module) -> Call:
    x: Tensor = as_input(torch.ones(n, dtype=getattr(torch, kind)))
    return lambda: x.numpy()

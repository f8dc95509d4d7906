"""Says, before anything is allocated, that a problem is too large to judge here, and which number would shrink it."""

from ...common import model_source, units
from ...common.messages import Job
from ...frameworks.torch import sizes
from .workload import DoesNotFit

# What the model's process and a candidate's hold at their peak, as multiples. The inputs are taken to stand for
# the result too. benchmarks/candidates.py measures the first.
_TIMES_THE_INPUTS, _TIMES_THE_WEIGHTS = 10, 8
_MOST_HALVINGS = 12


def require_room(job: Job, path: str) -> None:
    def needed(**changed: int) -> int | None:
        found = sizes.without_allocating(model_source.at(job.subject["source"], job.params | changed), path, job.dtype)
        return found and _TIMES_THE_INPUTS * found.inputs + _TIMES_THE_WEIGHTS * found.weights

    def fitting_value(axis: str, value: int) -> int | None:
        halves = (value >> count for count in range(1, _MOST_HALVINGS + 1) if value >> count)
        return next((half for half in halves if 0 < (needed(**{axis: half}) or 0) <= job.free_bytes), None)

    whole = needed()
    if not whole or whole <= job.free_bytes:
        return
    numbers = {axis: value for axis, value in job.params.items() if type(value) is int and value > 1}
    # A smaller batch leaves the problem what it is.
    for axis in sorted(numbers, key=lambda axis: "batch" not in axis.lower()):
        value = fitting_value(axis, numbers[axis])
        if value:
            remedy = f"--set {axis}={value} would fit."
            break
    else:
        remedy = "No one number at the top of the file makes it fit, so make its shapes smaller there."
    raise DoesNotFit(
        f"Judging it needs about {units.memory(whole)}, and {units.memory(job.free_bytes)} is free. {remedy}"
    )

"""The peer of benchmarks/real_work.py: one variant in a plain loop, with nothing of Kernel Race in its process.

It reads a job from its first line of input, and answers each further line with one call's seconds and faults.
"""

import json
import resource
import sys
import time
from statistics import median
from typing import Any

import numpy as np
import torch

SECONDS = 0.15


def prepare(job: dict[str, Any]) -> Any:
    """A function that times some calls."""
    which = job["params"].get("pass")
    names = {"np": np, "torch": torch, "rng": np.random.default_rng(0), **job["params"]}
    exec(job["inputs"], names)
    for name, value in list(names.items()):
        if isinstance(value, np.ndarray):
            names[name] = torch.tensor(value, dtype=torch.float32, requires_grad=which in ("backward", "both"))
    exec(job["setup"], names)
    *body, last = job["code"].strip().splitlines()
    exec("def call():\n" + "".join(f"    {line}\n" for line in [*body, f"return {last}"]), names)
    call = names["call"]

    def forward(calls: int) -> float:
        with torch.set_grad_enabled(which != "forward" and torch.is_grad_enabled()):
            start = time.perf_counter()
            for _ in range(calls):
                call()
            return time.perf_counter() - start

    if which not in ("backward", "both"):
        return forward
    leaves = [value for value in names.values() if isinstance(value, torch.Tensor)]
    leaves += [each for value in names.values() if isinstance(value, torch.nn.Module) for each in value.parameters()]
    gradient = torch.randn_like(call())

    def training(calls: int) -> float:
        total = 0.0
        for _ in range(calls):
            for leaf in leaves:
                leaf.grad = None
            start = time.perf_counter()
            output = call()
            if which == "backward":
                start = time.perf_counter()
            output.backward(gradient)
            total += time.perf_counter() - start
        return total

    return training


def main() -> None:
    timed = prepare(json.loads(sys.stdin.readline()))
    timed(3)
    calls = max(1, int(0.002 / (timed(3) / 3)))
    print(0, 0, flush=True)
    for _ in sys.stdin:
        timed(calls)
        faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        end, times = time.perf_counter() + SECONDS, []
        while time.perf_counter() < end:
            times.append(timed(calls) / calls)
        faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults
        print(median(times), faults / calls / len(times), flush=True)


if __name__ == "__main__":
    main()

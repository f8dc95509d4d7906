"""Do our ratios on real code agree with those of a plain loop, each variant in a process of its own?

`python -m benchmarks.real_work [--malloc keeps|fresh] [TITLE...]`
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from benchmarks.common import ROOT, race, report, scratch_store
from kernels.model.comparison import Comparison, Snippet
from kernels.model.request import Request
from kernels.model.units import Params
from kernels.runner import header
from kernels.subjects.comparison_file import examples

# A shared host changes a ratio for seconds on end, and a process's heap settles in one of two states. So each of our
# races stands between the rounds of a fresh peer.
RACES, ROUNDS = 5, 3
WITHIN = 0.25
# Holds the loop's glibc in one of those states. A worker keeps its temporaries unasked, and must be told to drop them.
MALLOC = {
    "keeps": {"MALLOC_TRIM_THRESHOLD_": str(2**30), "MALLOC_MMAP_THRESHOLD_": str(2**25)},
    "fresh": {"MALLOC_MMAP_THRESHOLD_": str(2**17)},
}


def two_ways(title: str, inputs: str, code: str, setups: dict[str, str]) -> Comparison:
    variants = [Snippet(name=name, framework="torch", setup=setup, code=code) for name, setup in setups.items()]
    return Comparison(title=title, inputs=inputs, variants=variants)


def example(opening: str) -> Comparison:
    return next(each for title, each in examples().items() if title.startswith(opening))


CASES: list[tuple[Comparison, Params]] = [
    (example("A gated MLP"), {"pass": "backward"}),
    (example("A gated MLP"), {"pass": "both"}),
    (example("Pairwise"), {"points": 128, "features": 16}),
    (example("Approximating"), {"n": 65_536}),
    (two_ways("Threads", "x = rng.random((512, 512))", "x @ x", {"all": "", "one": "torch.set_num_threads(1)"}), {}),
    (
        two_ways(
            "Grad mode",
            "import torch\nx = rng.random((4, 32))\nlayer = torch.nn.Linear(32, 32)",
            "layer(x).relu()",
            {"on": "", "off": "torch.set_grad_enabled(False)"},
        ),
        {},
    ),
    (
        two_ways(
            "oneDNN",
            "x = rng.random((8, 32, 28, 28))",
            "layer(x)",
            {
                name: f"torch.backends.mkldnn.enabled = {name == 'on'}\nlayer = torch.nn.Conv2d(32, 32, 3, groups=32)"
                for name in ("on", "off")
            },
        ),
        {},
    ),
]


class Trial(NamedTuple):
    """One variant's ratios to the first: ours, and those of the peer's rounds on either side."""

    ours: float
    before: tuple[float, ...]
    after: tuple[float, ...]

    @property
    def peer(self) -> float:
        return median(self.before + self.after)


def ask(peer: "subprocess.Popen[str]", line: str) -> float:
    assert peer.stdin
    assert peer.stdout
    print(line, file=peer.stdin, flush=True)
    return float(peer.stdout.readline())


@contextlib.contextmanager
def plain_loops(comparison: Comparison, params: Params, malloc: str) -> Iterator[list["subprocess.Popen[str]"]]:
    command = [sys.executable, "-P", str(ROOT / "benchmarks" / "plain_loop.py")]
    env = os.environ | MALLOC.get(malloc, {})
    with contextlib.ExitStack() as processes:
        peers = [
            processes.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env)
            )
            for _ in comparison.variants
        ]
        for peer, snippet in zip(peers, comparison.variants, strict=True):
            ask(peer, json.dumps({"inputs": comparison.inputs, "params": params, **snippet.model_dump()}))
        yield peers


def plain_ratios(peers: list["subprocess.Popen[str]"]) -> list[tuple[float, ...]]:
    """For each variant but the first, its time over the first's in each round."""
    rounds = []
    for _ in range(ROUNDS):
        times = []
        for peer in peers:
            time.sleep(0.05)  # Lets the last one's thread pool go to sleep.
            times.append(ask(peer, ""))
        rounds.append([each / times[0] for each in times[1:]])
    return list(zip(*rounds, strict=True))


def trials(comparison: Comparison, fixed: Params, malloc: str) -> list[Trial]:
    if malloc == "fresh":
        variants = [each.model_copy(update={"env": MALLOC[malloc]}) for each in comparison.variants]
        comparison = comparison.model_copy(update={"variants": variants})
    request = Request(comparison=comparison, fixed=fixed, backends=["torch:cpu"], budget=1)
    (params,) = header.describe(request).request.grid().cases
    with plain_loops(comparison, params, malloc) as peers:
        before, result, after = plain_ratios(peers), race(request), plain_ratios(peers)
    ours = [point.ratio.value for point in result.ok[1:] if point.ratio]
    return [Trial(*each) for each in zip(ours, before, after, strict=True)]


def agrees(quotient: float) -> bool:
    return abs(quotient - 1) <= WITHIN


def measure(comparison: Comparison, fixed: Params, malloc: str) -> list[Trial]:
    by_variant = list(zip(*(trials(comparison, fixed, malloc) for _ in range(RACES)), strict=True))
    for snippet, its in zip(comparison.variants[1:], by_variant, strict=True):
        quotients = [each.ours / each.peer for each in its]
        ours, peer = median(each.ours for each in its), median(each.peer for each in its)
        spread = f"{min(quotients) - 1:+.0%} to {max(quotients) - 1:+.0%}"
        figure = f"{ours:.2f} against {peer:.2f}: {median(quotients) - 1:+.0%} ({spread})"
        what = " · ".join([comparison.title[:20], *map(str, fixed.values()), snippet.name])
        report(what, figure, f"within {WITHIN:.0%}", agrees(median(quotients)))
    return [each for its in by_variant for each in its]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--malloc", choices=MALLOC, default="")
    parser.add_argument("titles", nargs="*", default=[""], help="How the titles of the cases to run begin.")
    asked = parser.parse_args()
    cases = [case for case in CASES if case[0].title.startswith(tuple(asked.titles))]
    with scratch_store():
        taken = [each for case in cases for each in measure(*case, asked.malloc)]
    singly = sum(agrees(each.ours / each.peer) for each in taken)
    report("single races that agree with the loop", f"{singly} of {len(taken)}")
    with_itself = sum(agrees(median(each.after) / median(each.before)) for each in taken)
    report("the loop after a race that agrees with itself before", f"{with_itself} of {len(taken)}")

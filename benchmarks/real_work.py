"""Do our ratios on real code agree with those of a plain loop, each variant in a process of its own?

`python -m benchmarks.real_work [TITLE...]`
"""

import contextlib
import json
import mmap
import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from benchmarks.common import ROOT, race, report, scratch_store
from kernels.analysis import faults
from kernels.analysis.result import Point
from kernels.common.units import Params
from kernels.runner.planning import header
from kernels.schema.comparison import Comparison, Snippet
from kernels.schema.request import Request
from kernels.subjects.comparison_file import examples

# A shared host changes a ratio for seconds on end, and a process's heap settles in one of two states. So each of our
# races stands between the rounds of a fresh peer.
RACES, ROUNDS = 5, 3
WITHIN = 0.25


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


class Turn(NamedTuple):
    """One call of a plain loop."""

    seconds: float
    faults: float


class Trial(NamedTuple):
    """One variant's ratios to the first: ours, and those of the peer's rounds on either side."""

    as_raced: float
    like_for_like: float
    """With the result's own figure for fresh memory, for each of the two whose loop got fresh memory."""
    before: list[float]
    after: list[float]

    @property
    def peer(self) -> float:
        return median(self.before + self.after)


def ask(peer: "subprocess.Popen[str]", line: str) -> Turn:
    assert peer.stdin
    assert peer.stdout
    print(line, file=peer.stdin, flush=True)
    return Turn(*map(float, peer.stdout.readline().split()))


@contextlib.contextmanager
def plain_loops(comparison: Comparison, params: Params) -> Iterator[list["subprocess.Popen[str]"]]:
    command = [sys.executable, "-P", str(ROOT / "benchmarks" / "plain_loop.py")]
    with contextlib.ExitStack() as processes:
        peers = [
            processes.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
            for _ in comparison.variants
        ]
        for peer, snippet in zip(peers, comparison.variants, strict=True):
            ask(peer, json.dumps({"inputs": comparison.inputs, "params": params, **snippet.model_dump()}))
        yield peers


def plain_turns(peers: list["subprocess.Popen[str]"]) -> list[list[Turn]]:
    """Each variant's, one from each round."""
    turns: list[list[Turn]] = [[] for _ in peers]
    for _ in range(ROUNDS):
        for peer, its in zip(peers, turns, strict=True):
            time.sleep(0.05)  # Lets the last one's thread pool go to sleep.
            its.append(ask(peer, ""))
    return turns


def to_the_loops_state(point: Point, turns: list[Turn]) -> float:
    """Decided by page faults alone: the loop got fresh memory if it faulted on most of the pages that we reused."""
    more_faults = median(turn.faults for turn in turns) - (faults.per_call(point) or 0)
    is_fresh = more_faults > (point.measured.peak_bytes or 0) / mmap.PAGESIZE / 2
    return (point.measured.on_fresh_memory or 1) if is_fresh else 1


def trials(comparison: Comparison, fixed: Params) -> list[Trial]:
    request = Request.of(comparison=comparison, fixed=fixed, backends=["torch:cpu"], budget=1)
    (params,) = header.describe(request).request.grid().cases
    with plain_loops(comparison, params) as peers:
        before, result, after = plain_turns(peers), race(request), plain_turns(peers)
    turns = [early + late for early, late in zip(before, after, strict=True)]
    slowed = [to_the_loops_state(*each) for each in zip(result.timed, turns, strict=True)]
    found = []
    for point, its, factor in list(zip(result.timed, turns, slowed, strict=True))[1:]:
        assert point.ratio
        ratios = [mine.seconds / first.seconds for mine, first in zip(its, turns[0], strict=True)]
        found.append(Trial(point.ratio.value, point.ratio.value * factor / slowed[0], ratios[:ROUNDS], ratios[ROUNDS:]))
    return found


def agrees(quotient: float) -> bool:
    return abs(quotient - 1) <= WITHIN


def report_agreement(what: str, ours: list[float], peers: list[float]) -> None:
    quotients = [mine / theirs for mine, theirs in zip(ours, peers, strict=True)]
    spread = f"{min(quotients) - 1:+.0%} to {max(quotients) - 1:+.0%}"
    figure = f"{median(ours):.2f} against {median(peers):.2f}: {median(quotients) - 1:+.0%} ({spread})"
    report(what, figure, f"within {WITHIN:.0%}", agrees(median(quotients)))


def measure(comparison: Comparison, fixed: Params) -> list[Trial]:
    by_variant = list(zip(*(trials(comparison, fixed) for _ in range(RACES)), strict=True))
    for snippet, its in zip(comparison.variants[1:], by_variant, strict=True):
        what = " · ".join([comparison.title[:20], *map(str, fixed.values()), snippet.name])
        peers = [each.peer for each in its]
        report_agreement(what, [each.as_raced for each in its], peers)
        if fresh := sum(each.like_for_like != each.as_raced for each in its):
            what = f"  like for like, since {fresh} of {RACES} loops got fresh memory"
            report_agreement(what, [each.like_for_like for each in its], peers)
    return [each for its in by_variant for each in its]


if __name__ == "__main__":
    cases = [case for case in CASES if case[0].title.startswith(tuple(sys.argv[1:] or [""]))]
    with scratch_store():
        taken = [each for case in cases for each in measure(*case)]
    for what, quotients in {
        "single races that agree with the loop, as raced": [each.as_raced / each.peer for each in taken],
        "the same, like for like": [each.like_for_like / each.peer for each in taken],
        "loops that agree with themselves across a race": [median(each.after) / median(each.before) for each in taken],
    }.items():
        report(what, f"{sum(map(agrees, quotients))} of {len(taken)}")

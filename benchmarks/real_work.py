"""Do our ratios on real code agree with those of a plain loop, each variant in a process of its own?"""

import contextlib
import json
import os
import subprocess
import sys
import time
from statistics import median

from benchmarks.common import ROOT, race, report, scratch_store
from kernels.model.comparison import Comparison, Snippet
from kernels.model.request import Request
from kernels.model.units import Params
from kernels.subjects.comparison_file import examples

ROUNDS = 9
# A process's heap settles in one of two states, so the peer is started afresh a few times.
STARTS = 3
WITHIN = 0.25
# glibc then never gives a call's temporaries back to the system, which is one of those two states.
KEEPING_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**30), "MALLOC_MMAP_THRESHOLD_": str(2**25)}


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


def ask(peer: "subprocess.Popen[str]", line: str) -> float:
    assert peer.stdin
    assert peer.stdout
    print(line, file=peer.stdin, flush=True)
    return float(peer.stdout.readline())


def plain_ratios(comparison: Comparison, params: Params, env: dict[str, str]) -> list[list[float]]:
    """For each round, each variant's time over the first's."""
    with contextlib.ExitStack() as processes:
        peers = []
        for _ in comparison.variants:
            command = [sys.executable, "-P", str(ROOT / "benchmarks" / "plain_loop.py")]
            peers.append(
                processes.enter_context(
                    subprocess.Popen(
                        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=os.environ | env
                    )
                )
            )
        for peer, snippet in zip(peers, comparison.variants, strict=True):
            ask(peer, json.dumps({"inputs": comparison.inputs, "params": params, **snippet.model_dump()}))
        rounds = []
        for _ in range(ROUNDS // STARTS):
            times = []
            for peer in peers:
                time.sleep(0.05)  # Lets the last one's thread pool go to sleep.
                times.append(ask(peer, ""))
            rounds.append([each / times[0] for each in times])
        return rounds


def measure(comparison: Comparison, fixed: Params) -> None:
    result = race(Request(comparison=comparison, fixed=fixed, backends=["torch:cpu"], budget=1))
    assert len(result.ok) == len(comparison.variants)
    for peer_name, env in {"plain": {}, "malloc keeps": KEEPING_MEMORY}.items():
        rounds = [each for _ in range(STARTS) for each in plain_ratios(comparison, result.cases[0], env)]
        for point, ratios in list(zip(result.ok, zip(*rounds, strict=True), strict=True))[1:]:
            assert point.ratio
            ours, peer = point.ratio.value, median(ratios)
            what = " · ".join([comparison.title[:20], *map(str, fixed.values()), point.line.variant, peer_name])
            figure = f"{ours:.2f} against {peer:.2f} ({min(ratios):.2f} to {max(ratios):.2f}): {ours / peer - 1:+.0%}"
            report(what, figure, f"within {WITHIN:.0%}", abs(ours / peer - 1) <= WITHIN)


if __name__ == "__main__":
    with scratch_store():
        for case in CASES:
            measure(*case)

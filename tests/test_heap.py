"""Buffers that code allocates for itself lie alike in every worker."""

import mmap
import platform
import subprocess
import sys

import numpy as np
import psutil
import pytest

from kernels.worker.timing import lead_in
from kernels.worker.timing.heap import PAGE, Heap
from tests.support import ROOT, comparison, on_torch, race

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="It steers glibc's malloc.")

COPIES = "x = np.asarray(a).copy()\ny = np.asarray(a).copy()"
AMONG_HOLES = """
import sys
import numpy as np
from kernels.worker.timing.heap import PAGE, Heap

size = int(sys.argv[1])
heap, litter = Heap(), [np.empty(size + 48 * step, np.uint8) for step in range(12)]
del litter[::2]
for offset in (0, 16, 2064, PAGE - 16):
    heap.move_to(offset)
    heap.expect([size, size])
    buffers = [np.empty(size, np.uint8) for _ in range(3)]
    print(*(each.ctypes.data % PAGE - offset for each in buffers))
    del buffers
"""


@pytest.mark.parametrize("size", [8000, 36_864, 2**20, 4_000_000])
def test_expected_buffers_start_at_the_offset_among_other_holes(size):
    """In a young process, as a worker is. In pytest's own heap, a hole may merge with a scrap before it."""
    gaps = subprocess.check_output([sys.executable, "-c", AMONG_HOLES, str(size)], cwd=ROOT, text=True).split()
    assert gaps == ["0"] * 12


def test_the_heap_does_not_grow_from_block_to_block():
    heap, held = Heap(), []
    for block in range(400):
        heap.move_to(block * 208 % PAGE)
        heap.expect([2**20])
        buffer = np.ones(2**20, np.uint8)
        held.append(psutil.Process().memory_info().rss - buffer.nbytes)
    heap.move_to(0)
    assert held[-1] - held[20] < 2**24


def test_a_lead_in_outlasts_a_growing_heap_but_not_faults_that_never_end(monkeypatch):
    monkeypatch.setattr(lead_in, "perf_counter", lambda: 0)
    lead_ins = lead_in.LeadIns()

    def repeats(faulting):
        made = []

        def calls(faults):
            made.append(mmap.mmap(-1, 64 * PAGE))
            pages = np.frombuffer(made[-1], np.uint8)[::PAGE]
            with faults:
                pages[: 64 * (len(made) <= faulting)] = 1

        lead_ins.run("v", calls)
        return len(made)

    assert [repeats(faulting) for faulting in (0, 3, 100, 100, 0, 2)] == [1, 4, 8, 1, 1, 3]


def test_a_setups_buffers_meet_the_same_alignments_in_two_workers(pool, tmp_path):
    noting = f"\nopen({str(tmp_path)!r} + '/' + type(a).__name__, 'a').write(f'{{x.ctypes.data}} {{y.ctypes.data}}\\n')"
    setup = f"import numpy as np\n{COPIES}{noting}"
    twins = comparison({"setup": setup, "code": "x + y"}, on_torch("x + y", setup), axes={"n": [20_000]})
    result = race(pool, comparison=twins, budget=0.3, threads=1, backends=["numpy:cpu", "torch:cpu"])
    in_numpy, in_torch = (np.loadtxt(tmp_path / name, dtype=int) % PAGE for name in ("ndarray", "Tensor"))
    assert in_numpy[-1].tolist() == in_torch[-1].tolist()
    assert len(set(in_torch[:, 0])) > 5
    # A line may sit out any block but the last, and two blocks may draw one offset.
    shared_blocks = set.intersection(*({sample.block for sample in point.measured.samples} for point in result.timed))
    assert len(set(map(tuple, in_numpy)) & set(map(tuple, in_torch))) > len(shared_blocks) / 2 >= 3

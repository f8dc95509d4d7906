from kernels.runner.dropping import Dropouts
from kernels.runner.planning import header
from kernels.schema.backend import Backend
from kernels.schema.records import Measured
from kernels.schema.request import Line, Request
from tests.support import samples


def dropped_after(sizes, times):
    """Which lines leave the last size, given each one's times at those before it."""
    dropouts = Dropouts(header.describe(Request(experiment="add", sweep={"n": sizes})))
    lines = {name: Line(name, Backend("numpy:cpu")) for name in times}
    for case in range(len(sizes) - 1):
        points = [
            Measured(line=lines[name], case=case, samples=samples([each[case]] * 6)) for name, each in times.items()
        ]
        dropouts.judge(case, points, needed=[])
    return [name for name, line in lines.items() if dropouts.reason(line, len(sizes) - 1)]


def test_a_launch_cost_is_not_multiplied_by_the_growth_in_bytes():
    assert dropped_after([1, 10**6], {"quick": [2e-6], "launch": [2e-4]}) == []
    assert dropped_after([1, 1000, 10**7], {"quick": [2e-6, 4e-6], "launch": [4e-3, 5e-3]}) == []
    assert dropped_after([100, 1000, 10**6], {"quick": [2e-6, 4e-6], "loop": [1e-3, 1e-2]}) == ["loop"]

"""What an export, a report or a slide may hold of the user."""

import json
import sys

import pytest

from kernels.analysis.result import Result
from kernels.common.errors import Refused
from kernels.common.variables import WITHHELD, shown
from kernels.report import tables
from kernels.report.exports import export
from kernels.report.summary import summary
from kernels.runner.planning import header
from kernels.storage import archive
from kernels.storage.sharing import anonymous
from tests.support import cli_json, comparison, comparison_file, environment, every_export, race

PRIVATE = {"HF_TOKEN": "hf_not_a_real_token_123", "database": "postgres://me:hunter2@db/x", "API_KEY": "918273645"}


@pytest.mark.parametrize(
    ("name", "value", "is_plain"),
    [
        ("BLOCK", "64", True),
        ("USE_FAST", "true", True),
        ("MAX_NEW_TOKENS", "128", True),
        ("TOKENIZERS_PARALLELISM", "false", True),
        ("OMP_WAIT_POLICY", "passive", True),
        ("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True", True),
        ("MODE", "fast", False),
        ("DB_PASSWORD", "1234", False),
        ("ACCOUNT", "4111111111111111", False),
        ("TORCH_REPO_LOGIN", "me:hunter2", False),
        ("XLA_FLAGS", "--xla_dump_to=/data/alice", False),
    ],
)
def test_only_a_plain_setting_is_shown(name, value, is_plain):
    assert shown(name, value) == (value if is_plain else WITHHELD)


def test_a_private_variable_reaches_the_code_and_nothing_that_is_handed_on(pool, monkeypatch, tmp_path):
    env = PRIVATE | {"OMP_WAIT_POLICY": "passive"}
    reads = {"code": "import os\na + (len(os.environ['HF_TOKEN']) != 23)", "env": env}
    quotes = {"code": "import os\nraise OSError(os.environ['database'])", "env": env}
    result = race(pool, comparison=comparison("a + 0", reads, quotes))
    assert [point.outcome for point in result.points] == ["ok", "ok", "error"]
    shown_here = json.dumps([summary(result), result.how_it_ran()])
    for text in [shown_here, *(each.decode() for each in every_export(result.run).values())]:
        assert [value for value in PRIVATE.values() if value in text] == []
        assert "passive" in text
    exported = export(result.run, "json")
    monkeypatch.setenv("KERNELRACE_HOME", str(tmp_path / "laptop"))
    imported = Result(archive.import_run(exported)[0].read())
    assert any("withheld the value of API_KEY, HF_TOKEN and database" in each for each in tables.remarks(imported))
    with pytest.raises(Refused, match="withheld HF_TOKEN of v1"):
        header.describe(imported.request)


@pytest.mark.skipif(sys.platform == "win32", reason="The environments are made of links.")
@pytest.mark.parametrize("home", ["elsewhere", "link"])
def test_no_export_holds_the_users_folders_wherever_the_work_is(tmp_path, monkeypatch, home):
    (work := tmp_path / "alice-disk" / "project").mkdir(parents=True)
    (library := tmp_path / "alice-disk" / "library").mkdir()
    (tmp_path / "link").symlink_to(work.parent)
    (library / "helper.py").write_text("TWO = 2")
    pythons = [f"--python={environment(work.parent / name, 'numpy')}" for name in ("old", "new")]
    monkeypatch.setenv("HOME", str(tmp_path / home))
    monkeypatch.setenv("PYTHONPATH", str(library))
    variants = {"setup": "import helper", "code": "a * helper.TWO"}, "import os\nopen(os.path.abspath('../none/x'))"
    run = cli_json("run", comparison_file(work, *variants), *pythons, "--budget=0.01")
    stored = archive.store.folder(run["run"]).read()
    for exported in every_export(stored).values():
        assert b"alice-disk" not in exported
        assert str(tmp_path).encode() not in exported
    assert json.loads(export(stored, "json"))["environments"] == run["environments"] == ["old", "new"]
    assert archive.import_run(export(stored, "json"))[1] is False


def test_a_message_keeps_all_but_its_folders():
    told = "In (x = a/b/c): No such file: '/srv/alice/x.npy', see https://example.org/a/b or C:\\Users\\al\\y"
    assert anonymous(told) == "In (x = a/b/c): No such file: '…/x.npy', see https://example.org/a/b or …/y"

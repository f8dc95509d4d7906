"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys

import pytest

from tests.support import KERNELS, ROOT, environment

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# They need a repository or a copy of the package, which test_gate.py and test_workers.py set up.
RUN_ELSEWHERE = ("# In CI", "from kernels.")


def blocks(page):
    found = re.findall(r"```(\w+)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    return [(language, code) for language, code in found if not code.startswith(RUN_ELSEWHERE)]


@pytest.mark.skipif(sys.platform == "win32", reason="The examples are for a POSIX shell.")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_every_example_runs(page, tmp_path):
    folder, command = tmp_path / "work", tmp_path / "kernelrace"
    folder.mkdir()
    command.write_text(f'#!/bin/sh\nexec {" ".join(KERNELS)} "$@"\n')
    command.chmod(0o755)
    for place in (folder / ".venv", tmp_path / "old" / ".venv") if page.name == "versions.md" else ():
        environment(place, "numpy")
    variables = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    for language, code in blocks(page):
        if named := re.match(r"# (\S+\.\w+)\n", code):
            (folder / named[1]).parent.mkdir(exist_ok=True)
            (folder / named[1]).write_text(code, encoding="utf-8")
        elif language in ("sh", "python"):
            runner = ["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]
            done = subprocess.run([*runner, code], cwd=folder, env=variables, capture_output=True, text=True)
            # Whether this machine is quiet enough to be trusted is not the example's doing.
            was_checked = "selfcheck" in code and "Every variant's result" in done.stdout
            assert done.returncode == 0 or was_checked, done.stderr
            assert " failed." not in done.stdout
            if "half.toml" in code:
                assert "`rounded` is approximate" in done.stdout
                assert "`transposed` gave a wrong result" in done.stdout


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings], path

"""The folder that a GPU check leaves: one report, rewritten after every check, and its runs."""

import time
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from ...analysis.result import Result
from ...common import units
from ...common.errors import Refused
from ...report import exports, text
from ...report import machine as machine_tables
from ...storage import store
from ...storage.machine import describe_machine
from ..selfcheck import Check

_WORDS = {
    "pass": "passed",
    "fail": "failed",
    "missed": "missed a target",
    "unfinished": "ran out of time",
    "unsure": "could not tell",
}


class Report:
    def __init__(self, folder: Path) -> None:
        self.path, self._began = folder / "report.md", time.monotonic()
        self._machine = machine_tables.host_rows(describe_machine())
        self._steps: dict[str, list[Check]] = {}
        self._runs: list[str] = []
        self.ending = "It has not ended."
        self.save()

    def _write(self, path: Path, content: str) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            store.replace_file(path, content)
        except OSError as error:
            raise Refused(f"Cannot write {path}: {error.strerror}. Choose another place with --output.") from None

    def add(self, step: str, check: Check) -> None:
        self._steps.setdefault(step, []).append(check)
        self.save()

    def keep(self, result: Result) -> None:
        name = f"runs/{result.header.run}.json"
        self._write(self.path.parent / name, exports.export(result.run, "json", "").decode())
        self._runs.append(f"- [{text.markdown(result.run.notes.label)}]({name})")

    def _counts(self) -> Counter[str]:
        return Counter(check.status for checks in self._steps.values() for check in checks)

    @property
    def accepted(self) -> bool:
        counts = self._counts()
        return bool(counts["pass"]) and not (
            self.ending or any(counts[each] for each in ("fail", "missed", "unfinished", "unsure"))
        )

    def verdict(self) -> str:
        counts = self._counts()
        told = units.joined([f"{counts[status]} {word}" for status, word in _WORDS.items() if counts[status]])
        opening = f"Of the checks, {told}." if told else "No GPU backend works here, so nothing was checked."
        return f"{opening} {self.ending}".strip()

    def save(self) -> None:
        parts = ["# GPU check", f"**{self.verdict()}** It ran for {time.monotonic() - self._began:.0f} s."]
        parts.append(exports.markdown_table(self._machine))
        for step, checks in self._steps.items():
            rows = [{name.capitalize(): cell for name, cell in asdict(check).items()} for check in checks]
            parts += [f"## {step}", exports.markdown_table(rows)]
        if self._runs:
            parts += ["## Runs", "Each opens with the `import` command, or in History.", "\n".join(self._runs)]
        self._write(self.path, "\n\n".join(parts) + "\n")

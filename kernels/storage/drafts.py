"""The Playground's work in progress, which need not be valid yet. Kept in the store, so that a reload loses nothing."""

import contextlib
import json
import re
import secrets
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from ..common.cases import CASE
from ..common.errors import Refused
from ..schema.comparison import Check, Comparison, Snippet
from ..schema.records import FORMAT
from ..schema.request import Request
from ..subjects.axes_text import read_axes, read_cases, read_parameters, write_axes, write_cases
from . import migrations, store

KEPT_DRAFTS = 100


class DraftVariant(BaseModel):
    name: str = ""
    framework: str = "torch"
    setup: str = ""
    code: str = ""
    tolerance: float | None = None
    tune: str = ""
    """As axes are written."""
    where: str = ""
    threads: int | None = None
    env: str = ""
    """One NAME=value a line."""
    isolate: bool = False
    python: str = ""

    def snippet(self) -> Snippet:
        settings = [line.strip().partition("=") for line in self.env.splitlines() if line.strip()]
        for name, equals, _ in settings:
            if not equals:
                raise Refused(f"The environment line {name[:80]!r} of {self.name} has no value. Write NAME=value.")
        env = {name.strip(): value.strip().strip("\"'") for name, _, value in settings}
        return Snippet.model_validate(self.model_dump() | {"env": env, "tune": read_parameters(self.tune, self.name)})


class Draft(BaseModel):
    format: int = FORMAT
    id: str = Field(default_factory=lambda: secrets.token_hex(8), pattern="^[0-9a-f]{16}$")
    mode: Literal["Code", "Einsum equation"] = "Code"
    equation: str = "bij,bjk->bik"
    title: str = ""
    check: Check = True
    tolerance: float | None = None
    compare: str = ""
    grad: list[str] | None = None
    host: list[str] = []
    inputs: str = ""
    sweep: list[str] = []
    holds_all: bool = False
    """The user has taken every axis out of the sweep."""
    axes: str = ""
    cases: str = ""
    skipped_cases: list[str] = []
    variants: list[DraftVariant] = []
    removed: dict[int, DraftVariant] = {}
    """By their rows in the form, until they are brought back or discarded."""
    settings: Request = Request()
    """Sizes in it are written into `axes` when the draft is opened as code."""
    other_mode: Request = Request()
    """Its sliders, until the user comes back to it."""

    @classmethod
    def of(cls, comparison: Comparison, settings: Request | None = None) -> Self:
        fields: dict[str, Any] = comparison.model_dump()
        axes, names = dict(comparison.axes), [case["name"] for case in comparison.cases]
        raced = axes.pop(CASE, names) if names else []
        fields |= {"axes": write_axes(axes), "cases": write_cases(comparison.cases)}
        first, values = (CASE, raced) if names else next(iter(axes.items()), ("", []))
        # The form would rather sweep an axis with several values.
        if not comparison.sweep and len(values) == 1 and any(each[1:] for each in axes.values()):
            fields["sweep"] = [first]
        fields["skipped_cases"] = [name for name in names if name not in raced]
        for variant in fields["variants"]:
            variant["env"] = "\n".join(f"{name}={value}" for name, value in variant["env"].items())
            variant["tune"] = write_axes(variant["tune"])
        settings = settings or Request(dtype=comparison.dtype, threads=comparison.threads)
        return cls(**fields, settings=settings.changed(comparison=None, variants=[], fail_if=[], folder=""))

    @classmethod
    def of_a_run(cls, request: Request) -> Self:
        assert request.comparison
        # Bare names were filled in from the variants, and must follow them as they are edited.
        backends = request.backends if any(backend.device for backend in request.backends) else []
        # The interpreters of a run may be someone else's choice, so they are picked anew.
        return cls.of(request.comparison, request.changed(backends=backends, pythons=[], baseline=""))

    def comparison(self) -> Comparison:
        """Raises Refused while the axes or the cases cannot be read."""
        axes, cases = read_axes(self.axes), read_cases(self.cases)
        if 0 < len(raced := [case["name"] for case in cases if case["name"] not in self.skipped_cases]) < len(cases):
            axes.setdefault(CASE, raced)
        return Comparison(
            title=self.title or "My comparison",
            check=self.check,
            tolerance=self.tolerance,
            compare=self.compare,
            grad=self.grad,
            host=self.host,
            inputs=self.inputs,
            sweep=[name for name in self.sweep if name in axes or (name == CASE and cases)],
            axes=axes,
            cases=cases,
            variants=[variant.snippet() for variant in self.variants],
        )


def path_of(draft_id: str, folder: str = "drafts") -> Path:
    return store.home() / folder / f"{draft_id}.json"


def _newest_first(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return sorted(folder.glob("*.json"), key=lambda path: path.stat().st_mtime, reverse=True)
    return []


def write(path: Path, content: str) -> None:
    with store.writing():
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            for old in _newest_first(path.parent)[KEPT_DRAFTS - 1 :]:
                old.unlink(missing_ok=True)
        store.replace_file(path, content)


def save(draft: Draft) -> None:
    write(path_of(draft.id), draft.model_dump_json())


def kept(draft: Draft) -> Draft:
    """An equal one that is stored already, so that opening a file twice makes one draft. Otherwise this one."""
    return next((each for each in recent() if each == draft.model_copy(update={"id": each.id})), draft)


def delete(draft_id: str) -> None:
    with store.writing():
        path_of(draft_id).unlink(missing_ok=True)


def is_id(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{16}", text))


def saved_at(draft_id: str) -> str:
    with contextlib.suppress(OSError):
        return f"{datetime.fromtimestamp(path_of(draft_id).stat().st_mtime):%Y-%m-%d %H:%M}"
    return ""


def load(draft_id: str) -> Draft | None:
    if is_id(draft_id):
        with contextlib.suppress(OSError, *migrations.DAMAGE):
            fields = json.loads(path_of(draft_id).read_bytes())
            return Draft.model_validate(migrations.draft(fields))
    return None


def recent(count: int = KEPT_DRAFTS) -> list[Draft]:
    return [draft for path in _newest_first(path_of("").parent)[:count] if (draft := load(path.stem))]

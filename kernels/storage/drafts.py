"""The Playground's work in progress, which need not be valid yet. Kept in the store, so that a reload loses nothing."""

import contextlib
import re
import secrets
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError

from ..model.comparison import Comparison, Snippet
from ..model.request import Request
from ..subjects.comparison_file import read_axes, write_axes
from . import store

KEPT_DRAFTS = 100


class DraftVariant(BaseModel):
    name: str = ""
    framework: str = "torch"
    setup: str = ""
    code: str = ""


class Draft(BaseModel):
    id: str = Field(default_factory=lambda: secrets.token_hex(8), pattern="^[0-9a-f]{16}$")
    mode: Literal["Code", "Einsum equation"] = "Code"
    equation: str = "bij,bjk->bik"
    title: str = ""
    check: bool = True
    inputs: str = ""
    axes: str = ""
    variants: list[DraftVariant] = []
    settings: Request = Request()

    @classmethod
    def of(cls, comparison: Comparison, settings: Request | None = None) -> Self:
        fields: dict[str, Any] = comparison.model_dump() | {"axes": write_axes(comparison.axes)}
        settings = settings or Request()
        # Bare names were filled in from the variants, and must follow them as they are edited.
        backends = settings.backends if any(":" in name for name in settings.backends) else []
        return cls(**fields, settings=settings.changed(comparison=None, variants=[], backends=backends, baseline=""))

    def comparison(self) -> Comparison:
        """Raises Refused while the axes cannot be read."""
        return Comparison(
            title=self.title or "My comparison",
            check=self.check,
            inputs=self.inputs,
            axes=read_axes(self.axes),
            variants=[Snippet(**variant.model_dump()) for variant in self.variants],
        )


def _newest_first() -> list[Path]:
    with contextlib.suppress(OSError):
        return sorted((store.home() / "drafts").glob("*.json"), key=lambda path: path.stat().st_mtime, reverse=True)
    return []


def save(draft: Draft) -> None:
    path = store.home() / "drafts" / f"{draft.id}.json"
    with store.writing():
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            for old in _newest_first()[KEPT_DRAFTS - 1 :]:
                old.unlink(missing_ok=True)
        store.replace_file(path, draft.model_dump_json())


def load(draft_id: str) -> Draft | None:
    if re.fullmatch("[0-9a-f]{16}", draft_id):
        with contextlib.suppress(OSError, ValidationError):
            return Draft.model_validate_json((store.home() / "drafts" / f"{draft_id}.json").read_bytes())
    return None


def recent(count: int) -> list[Draft]:
    return [draft for path in _newest_first()[:count] if (draft := load(path.stem))]

"""The Model page's work in progress. Kept in the store, so that a reload loses nothing."""

import contextlib
import secrets
from typing import Self

from pydantic import BaseModel, Field

from ..schema.records import FORMAT
from ..schema.request import ModelFile, Request
from ..subjects.speedups import YARDSTICK
from . import drafts, migrations

_FOLDER = "model drafts"


class ModelDraft(BaseModel):
    format: int = FORMAT
    id: str = Field(default_factory=lambda: secrets.token_hex(8), pattern="^[0-9a-f]{16}$")
    request: Request

    @classmethod
    def of(cls, file: ModelFile) -> Self:
        return cls(request=Request(model=file))

    @classmethod
    def of_a_run(cls, request: Request) -> Self:
        """The interpreters of a run may be someone else's choice."""
        variants = [YARDSTICK] * bool(request.candidates and YARDSTICK in request.variants)
        return cls(
            request=request.changed(pythons=[], variants=variants, baseline="", fail_if=[], crossover=False, folder="")
        )


def save(draft: ModelDraft) -> None:
    drafts.write(drafts.path_of(draft.id, _FOLDER), draft.model_dump_json())


def load(draft_id: str) -> ModelDraft | None:
    if drafts.is_id(draft_id):
        with contextlib.suppress(OSError, *migrations.DAMAGE):
            draft = ModelDraft.model_validate_json(drafts.path_of(draft_id, _FOLDER).read_bytes())
            return draft if draft.request.model else None
    return None

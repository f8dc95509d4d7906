"""One problem on a node of a cluster. Its files come with the order, and its run goes back with the answer."""

import base64
import functools
import hashlib
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from .. import __version__
from ..common.errors import Refused
from ..hardware import nvidia, resources
from ..runner.planning import header
from ..runner.processes.pool import Pool
from ..runner.runner import carry_out
from ..schema.records import Run
from ..schema.request import Request


@functools.cache
def version() -> str:
    """With a hash of the code, since two checkouts may have one number."""
    digest, package = hashlib.sha256(), Path(__file__).parents[1]
    for path in sorted(package.rglob("*.py"), key=lambda each: each.relative_to(package).parts):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return f"{__version__} ({digest.hexdigest()[:8]})"


def _folders(request: Request) -> list[str]:
    return list(dict.fromkeys([request.folder, *(each.folder for each in request.candidates)]))


def _with_folders(request: Request, folders: list[str]) -> Request:
    assert request.model
    moved = dict(zip(_folders(request), folders, strict=True))
    candidates = [each.model_copy(update={"folder": moved[each.folder]}) for each in request.candidates]
    return request.changed(
        folder=moved[request.folder], model=request.model.model_copy(update={"candidates": candidates})
    )


def order(request: Request, helpers: list[Path]) -> str:
    files = [
        {path.relative_to(folder).as_posix(): base64.b64encode(path.read_bytes()).decode() for path in inside}
        for folder in _folders(request)
        for inside in [[path for path in helpers if path.is_relative_to(folder)]]
    ]
    return json.dumps({"version": version(), "request": request.model_dump(mode="json"), "files": files})


def brought_home(stored: dict[str, Any], request: Request) -> Run:
    """With the folders that it has here, so that it can be run again."""
    run = Run.model_validate(stored)
    run.header.request, run.state.owner = _with_folders(run.header.request, _folders(request)), None
    return run


def _unpacked(asked: dict[str, Any], place: Path) -> Request:
    folders = [place / str(number) for number in range(len(asked["files"]))]
    for folder, files in zip(folders, asked["files"], strict=True):
        folder.mkdir()
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(base64.b64decode(content))
    return _with_folders(Request.model_validate(asked["request"]), list(map(str, folders)))


def _take_one_card(request: Request, place: Path) -> Request:
    """Ray shows a task only its own card. Runs on the node's other cards neither wait for it nor take its cores."""
    cards = len(nvidia.cards())
    if cards < 2 or len(nvidia.visible_entries()) != 1:
        return request
    tempfile.tempdir = str(place)  # It holds the lock by which runs take turns.
    return request.changed(threads=request.threads or max(1, resources.usable_cores() // cards))


def _judged(asked: dict[str, Any]) -> dict[str, Any]:
    parent = os.getppid()
    with tempfile.TemporaryDirectory(prefix="kernelrace-") as place:
        os.environ["KERNELRACE_HOME"] = str(Path(place, "store"))
        try:
            folder = header.open_run(header.describe(_take_one_card(_unpacked(asked, Path(place)), Path(place))))
            with Pool() as pool:
                carry_out(pool, folder, abandoned=lambda: os.getppid() != parent)
        except Refused as refusal:
            return {"error": str(refusal)}
        return {"run": folder.read().model_dump(mode="json")}


def main() -> None:
    """Without an order, or with one from another version, it only tells its own."""
    asked = json.load(sys.stdin)
    print(json.dumps({"version": version(), **(_judged(asked) if asked and asked["version"] == version() else {})}))

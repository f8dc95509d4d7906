"""A run is a folder. This is the only code that reads or writes one."""

import contextlib
import json
import os
import re
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, TypeVar, get_args

import platformdirs
import psutil
from pydantic import BaseModel, ValidationError

from ..common.errors import Refused
from ..schema.records import FORMAT, RECORD, RUN_ID, Header, Notes, Record, Run, State
from . import migrations

Task = Literal["measure", "more", "crossover", "explain"]
TASKS: tuple[Task, ...] = get_args(Task)
_Result = TypeVar("_Result")
EXAMPLES = Path(__file__).parent / "recorded"


def home() -> Path:
    return Path(os.environ.get("KERNELRACE_HOME") or platformdirs.user_data_dir("kernelrace")).expanduser().absolute()


def new_id(now: datetime) -> str:
    """Sorts by time, so that the newest runs are found without opening any."""
    return f"{now.astimezone(UTC):%Y%m%d-%H%M%S-%f}"[:-3] + secrets.token_hex(2)


def identity(pid: int) -> tuple[int, float]:
    return pid, psutil.Process(pid).create_time()


def is_alive(owner: tuple[int, float] | None) -> bool:
    try:
        process = psutil.Process(owner[0]) if owner else None
        # The start time shifts a little when the system clock is corrected.
        return bool(process and owner and abs(process.create_time() - owner[1]) < 5 and process.status() != "zombie")
    except psutil.Error:
        return False


@contextlib.contextmanager
def writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refused(
            f"Cannot write to the run store {home()}: {error.strerror}. "
            "Free some space, or set KERNELRACE_HOME to a folder that you can write to."
        ) from None


def _patiently(action: Callable[[], _Result]) -> _Result:
    """Windows refuses to replace a file that a reader has open, and to open one that is being replaced."""
    for _ in range(20):
        with contextlib.suppress(PermissionError):
            return action()
        time.sleep(0.01)
    return action()


def replace_file(path: Path, content: str | bytes) -> None:
    """Readers see the old content or the new, never half of it."""
    draft = path.with_name(f".{secrets.token_hex(8)}")
    try:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        with contextlib.suppress(OSError):
            shutil.copymode(path, draft)
        _patiently(lambda: draft.replace(path))
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _records(line: bytes, stored_in: int) -> list[Record]:
    if stored_in == FORMAT:  # Faster, which counts while a page follows a run.
        return [RECORD.validate_json(line)]
    return [RECORD.validate_python(each) for each in migrations.records(json.loads(line), stored_in)]


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def id(self) -> str:
        return self.path.name

    @property
    def is_example(self) -> bool:
        return self.path.parent == EXAMPLES

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with writing():
                yield
        except Refused:
            if not self.path.exists():
                raise Refused(f"The folder of run {self.id} was deleted, and the run with it. Run it again.") from None
            raise

    def _save(self, name: str, model: BaseModel) -> None:
        try:
            content = model.model_dump_json()
        except ValueError:
            raise Refused("A label, value or path holds bytes that are not UTF-8. Retype or rename it.") from None
        with self._writing():
            replace_file(self.path / name, content)

    def _header(self) -> tuple[Header, int]:
        """With the format that the run is stored in."""
        try:
            fields = json.loads((self.path / "run.json").read_bytes())
            if (stored_in := fields["format"]) > FORMAT:
                raise Refused(f"Run {self.id} was stored by a newer Kernel Race. Upgrade to open it.")
            return Header.model_validate({**migrations.header(fields, stored_in), "run": self.id}), stored_in
        except (OSError, *migrations.DAMAGE):
            if not self.path.exists():
                raise Refused(
                    f"Run {self.id} has been deleted. History and the runs command list the others."
                ) from None
            raise Refused(f"Run {self.id} is damaged: its run.json cannot be read. Delete the run.") from None

    def header(self) -> Header:
        return self._header()[0]

    def _stored_state(self, task: Task) -> State:
        try:
            return State.model_validate_json(_patiently((self.path / f"{task}.json").read_bytes))
        except (OSError, ValidationError):
            return State(status="interrupted")

    def state(self, task: Task = "measure") -> State:
        state = self._stored_state(task)
        if state.status == "waiting" and self.stop_asked():  # Its runner may be busy with an earlier run.
            return State(status="stopped")
        if state.active and not is_alive(state.owner):
            state = self._stored_state(task)  # The runner may have finished since the first read.
            if state.active:
                return State(status="interrupted", message="Its runner ended before the run did.")
        return state

    def active_task(self) -> Task | None:
        return next((task for task in TASKS if self.state(task).active), None)

    def set_state(self, state: State, task: Task = "measure") -> None:
        try:
            self._save(f"{task}.json", state)
        except Refused:
            # On a full disk the block that the file already has is the only room left.
            with self._writing(), (self.path / f"{task}.json").open("r+", encoding="utf-8") as file:
                file.write(state.model_dump_json())
                file.truncate()

    def notes(self) -> Notes:
        try:
            return Notes.model_validate_json(_patiently((self.path / "notes.json").read_bytes))
        except (OSError, ValidationError):
            return Notes()

    def set_notes(self, notes: Notes) -> None:
        self._save("notes.json", notes)

    def append(self, *records: Record) -> None:
        with self._writing(), (self.path / "samples.jsonl").open("a+b") as file:
            if file.seek(0, os.SEEK_END):
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":
                    file.write(b"\n")  # A cut line must not spoil the next one.
            file.write(b"".join(record.model_dump_json().encode() + b"\n" for record in records))

    @property
    def log_path(self) -> Path:
        return self.path / "log.txt"

    def log(self, what: str, trace: str) -> None:
        """A traceback, for whoever has to find the cause. It stays in the folder: no export holds it."""
        with contextlib.suppress(OSError), self.log_path.open("a", encoding="utf-8", errors="replace") as file:
            file.write(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC  {what}\n{trace.rstrip()}\n\n")

    def version(self) -> tuple[object, ...]:
        """Changes whenever there is something new to draw."""
        states = tuple(self.state(task).model_dump_json() for task in TASKS)
        try:
            return *states, (self.path / "samples.jsonl").stat().st_size
        except OSError:
            return states

    def read(self) -> Run:
        (header, stored_in), state = self._header(), self.state()
        records, unreadable = list[Record](), 0
        try:
            lines = (self.path / "samples.jsonl").read_bytes().splitlines(keepends=True)
        except OSError:
            lines, unreadable = [], 1
        for line in lines:
            try:
                records += _records(line, stored_in)
            except migrations.DAMAGE:
                still_being_written = not line.endswith(b"\n") and (state.active or self.active_task())
                if not still_being_written:
                    unreadable += 1
        run = Run(header=header, state=state, notes=self.notes(), records=records, unreadable_lines=unreadable)
        return migrations.filled_in(run, stored_in)

    def ask_to_stop(self) -> None:
        with writing():
            (self.path / "stop").touch()

    def stop_asked(self) -> bool:
        return (self.path / "stop").exists() or not self.path.exists()

    def forget_stop(self) -> None:
        with writing():
            (self.path / "stop").unlink(missing_ok=True)

    def delete(self) -> None:
        with writing():
            shutil.rmtree(self.path)


def create(run: Run) -> RunFolder:
    """The folder appears whole or not at all."""
    draft = RunFolder(home() / "runs" / f".{secrets.token_hex(8)}")
    try:
        with writing():
            draft.path.mkdir(parents=True)
            draft._save("run.json", run.header)
            draft._save("measure.json", run.state)
            draft.set_notes(run.notes)
            draft.append(*run.records)
            return RunFolder(draft.path.rename(draft.path.with_name(run.header.run)))
    finally:
        shutil.rmtree(draft.path, ignore_errors=True)


def _listed(folder: Path) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return sorted((entry.name for entry in entries if entry.name[0] != "." and entry.is_dir()), reverse=True)
    except OSError:
        return []


def run_ids() -> list[str]:
    """The user's runs, newest first."""
    return _listed(home() / "runs")


def example_ids() -> list[str]:
    return _listed(EXAMPLES)


def find(run_id: str) -> RunFolder | None:
    if not re.fullmatch(RUN_ID, run_id):
        return None
    return next((RunFolder(path) for path in (home() / "runs" / run_id, EXAMPLES / run_id) if path.is_dir()), None)


def folder(run_id: str) -> RunFolder:
    if found := find(run_id):
        return found
    raise Refused(f"There is no run {run_id[:80]!r}. History and the runs command list them.")


def _newest_made_here(ids: list[str]) -> str:
    """An imported run's id has the time of another machine's clock."""
    return next((each for each in ids if not folder(each).notes().imported), ids[0])


def make_latest(imported: RunFolder) -> None:
    """Until another run is made or imported."""
    if ids := run_ids():
        with writing():
            replace_file(home() / "latest", f"{imported.id} {_newest_made_here(ids)}")


def named(name: str) -> RunFolder:
    """As a user may type it: an id, or latest."""
    if name != "latest":
        return folder(name)
    if not (ids := run_ids()):
        raise Refused("There is no run yet. Make one with: run filter")
    with contextlib.suppress(OSError, ValueError):
        chosen, newest_then = (home() / "latest").read_text(encoding="utf-8").split()
        if chosen in ids and newest_then == _newest_made_here(ids):
            return folder(chosen)
    return folder(_newest_made_here(ids))

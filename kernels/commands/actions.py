"""What each command does and prints. One that has an exit status returns it."""

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from .. import experiments
from ..analysis import gate
from ..analysis.compare import Compared
from ..analysis.result import Result
from ..claims import catalogue, judges, trials
from ..common.errors import Refused
from ..diagnostics import selfcheck
from ..diagnostics.gpu_check.running import gpu_check
from ..experiment import Choice
from ..hardware import nvidia
from ..report import exports, suite_view, tables, terminal, text
from ..report import machine as machine_tables
from ..report.summary import summary
from ..runner import racing
from ..runner.planning import header, plan
from ..runner.processes import probes
from ..runner.processes.pool import Pool
from ..runner.runner import carry_out
from ..schema.request import Failure, Request
from ..schema.suite import Asked
from ..storage import archive, cache, history, store, suites
from ..storage.machine import describe_machine
from ..suites.judging import Judging

STOPPED, GATE_FAILED = 130, 3


def complain(message: str) -> None:
    print(text.terminal(" ".join(message.split())), file=sys.stderr)


def _print_json(document: object) -> None:
    print(json.dumps(document, indent=1))


def _show(result: Result, as_json: bool) -> None:
    if as_json:
        _print_json(summary(result))
    else:
        terminal.show_result(result)


def _say_if_the_gpu_is_unused(request: Request, said: Sequence[str] = ()) -> list[str]:
    found = [] if request.pythons else probes.unused_gpu(request.backends, request.card)
    for told in (each for each in found if each not in said):
        complain(f"Warning: {told}")
    return found


def _gate_status(failures: list[str]) -> int:
    for failure in failures:
        complain(f"Failed: {failure}")
    return GATE_FAILED if failures else 0


def _is_a_stream(path: Path) -> bool:
    """A pipe, a device, or a file that a shell has opened for us, as /dev/stdout may be."""
    if not path.exists():
        return False
    descriptors = (Path("/dev/fd", str(number)) for number in range(1, 10))
    return not path.is_file() or any(each.exists() and path.samefile(each) for each in descriptors)


def _write(path: Path, content: bytes) -> None:
    try:
        if _is_a_stream(path):
            with path.open("ab") as stream:
                stream.write(content)
        # Replacing a file needs only its folder's permission.
        elif path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
            raise Refused(f"{path} is read-only. Make it writable, or choose another name.")
        else:
            store.replace_file(path.resolve(), content)
    except OSError as error:
        raise Refused(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def list_experiments(as_json: bool) -> None:
    found = experiments.registry().values()
    if as_json:
        return _print_json(
            [
                {
                    "name": each.name,
                    "question": each.question,
                    "variants": [{"name": v.name, "framework": v.framework, "when": v.when} for v in each.variants],
                    "axes": [asdict(axis) | {"default": axis.default} for axis in each.axes],
                    "sweep": each.usual_sweep(),
                    "presets": each.presets,
                    "dtypes": each.dtypes,
                }
                for each in found
            ]
        )
    for each in found:
        axes = (f"{a.name}={'|'.join(map(str, a.options)) if isinstance(a, Choice) else a.default}" for a in each.axes)
        terminal.say(f"{each.name}: {each.question}", "bold")
        terminal.say(f"  variants: {' '.join(dict.fromkeys(v.name for v in each.variants))}\n  axes: {' '.join(axes)}")


def machine(as_json: bool, refresh: bool) -> None:
    if refresh:
        cache.forget_all()
    backends = probes.probe_machine()
    facts, cards = describe_machine(), nvidia.cards()
    if as_json:
        listed = {"cards": [card.model_dump() for card in cards], "backends": [each.model_dump() for each in backends]}
        return _print_json(facts.model_dump() | listed)
    for rows in (
        machine_tables.host_rows(facts),
        machine_tables.card_rows(cards),
        machine_tables.backend_rows(backends),
    ):
        terminal.show_table(rows)


def run(request: Request, label: str, as_json: bool) -> int:
    said = _say_if_the_gpu_is_unused(plan.complete(request))
    with terminal.progress_bar() as bar:
        result = racing.race(request, on_progress=bar.follow, label=os.fsencode(label).decode(errors="replace"))
    _say_if_the_gpu_is_unused(result.request, said)  # Some causes show only when a framework starts.
    _show(result, as_json)
    status = result.run.state.status
    if status == "failed" and as_json:
        print(result.run.state.message, file=sys.stderr)
    if status == "stopped":
        return STOPPED
    return _gate_status(gate.of_a_run(result).failures) or int(not (status == "done" and result.timed))


def judge(asked: Asked, ray_address: str, label: str, as_json: bool) -> int:
    with terminal.progress_bar() as bar:
        label = os.fsencode(label).decode(errors="replace")
        suite = Judging(asked, label, lambda each: bar.log(each.state)).carry_out(ray_address)
    if as_json:
        _print_json(suite_view.as_json(suite))
    else:
        terminal.show_suite(suite)
    return STOPPED if suite.state.status == "stopped" else int(not any(each.is_judged for each in suite.problems))


def runs(search: str, as_json: bool) -> None:
    entries = [asdict(history.entry(run_id)) for run_id in history.search(store.run_ids(), search)]
    if as_json:
        return _print_json(entries)
    shown = ("run", "status", "title", "label", "origin")
    terminal.show_table([{name.capitalize(): entry[name] for name in shown} for entry in entries])
    if not entries:
        terminal.say("No runs found. Make one with: run filter")


def show(run: str, baseline: str, as_json: bool) -> None:
    _show(Result(store.named(run).read(), baseline), as_json)


def compare(first: str, second: str, conditions: list[Failure], as_json: bool) -> int:
    compared = Compared(Result(store.named(first).read()), Result(store.named(second).read()))
    answer = gate.between(compared, conditions)
    if as_json:
        _print_json(compared.as_json() | {"gate": answer.as_json() if conditions else None})
    else:
        for table in (tables.differences, tables.matches, tables.changed_outcomes):
            terminal.show_table(table(compared))
        terminal.say(compared.finding(), "bold")
        terminal.show_unconfirmed(answer)
    return _gate_status(answer.failures)


def export(run: str, format_name: str, output: Path, baseline: str) -> None:
    if suites.is_id(run):
        content = suite_view.export(suites.named(run), format_name)
    else:
        content = exports.export(store.named(run).read(), format_name, baseline)
    if str(output) == "-":
        sys.stdout.buffer.write(content)
    else:
        _write(output, content)


def import_file(file: Path, as_json: bool) -> None:
    try:
        with file.open("rb") as source:
            folder, is_new = archive.import_run(source.read(archive.MAX_BYTES + 1))
    except OSError as error:
        raise Refused(f"Cannot read {file}: {error.strerror}. Check the path.") from None
    if as_json:
        return _print_json({"run": folder.id, "new": is_new})
    terminal.say(f"Imported {folder.id}" if is_new else f"Already here as {folder.id}")


def claims(report: Path | None, as_json: bool) -> int:
    trials.start_all(lambda request, label: header.open_run(header.describe(request), label=label))
    folders = trials.latest_folders()
    with Pool() as pool, terminal.progress_bar() as bar:
        for position, (name, folder) in enumerate(folders.items()):
            bar.show(f"Testing {name}", position / len(folders))
            carry_out(pool, folder)
            if folder.state().status == "stopped":
                return STOPPED
    outcome = trials.finished_results(), trials.latest_refusals()
    if report:
        _write(report, catalogue.claims_report(*outcome))
    judged = catalogue.claims_json(*outcome)
    if as_json:
        _print_json(judged)
    for each in () if as_json else judged:
        terminal.say(f"\n{each['claim']}: {judges.FINDINGS[each['finding']].lower()}", "bold")
        terminal.say(f"{each['detail']}\nSource: {each['source']} {each['published']}")
        terminal.show_table(each["table"])
        for warning in each["warnings"]:
            terminal.say(f"Warning: {warning}", "yellow")
    return 0


def _say_check(check: selfcheck.Check) -> None:
    subject = ": ".join(filter(None, [check.backend, check.check]))
    style = {"fail": "red", "missed": "red", "skipped": "dim", "pass": "", "measured": ""}.get(check.status, "yellow")
    terminal.say(f"{check.status:<10} {subject}. {check.detail}", style)


def check_the_machine(backends: list[str], as_json: bool) -> int:
    if as_json:
        with terminal.progress_bar() as bar:
            checks = selfcheck.selfcheck(backends, bar.show)
    else:
        checks = selfcheck.selfcheck(backends, terminal.say_waits, on_check=_say_check)
    trusted, verdict = selfcheck.overall(checks)
    if as_json:
        _print_json(
            {
                "ok": bool(trusted),
                "could_not_tell": trusted is None,
                "verdict": verdict,
                "checks": [asdict(check) for check in checks],
            }
        )
    else:
        terminal.say(verdict, "bold")
    return 0 if trusted else 1


def check_the_gpu(backends: list[str], output: Path, minutes: float, short: bool) -> int:
    report = gpu_check(output, backends, short, 60 * minutes, _say_check)
    terminal.say(f"{report.verdict()} The report is {report.path}", "bold")
    return 0 if report.accepted else 1

"""The command line."""

import errno
import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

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
from ..report import exports, tables, terminal, text
from ..report import machine as machine_tables
from ..report.summary import summary
from ..runner import racing
from ..runner.planning import header, plan
from ..runner.processes import probes
from ..runner.processes.pool import Pool
from ..runner.runner import carry_out
from ..schema.backend import installed
from ..schema.request import Request
from ..storage import archive, cache, history, store
from ..storage.machine import describe_machine
from . import flags

app = typer.Typer(
    help="Race tensor kernels: checked results, verdicts that hold on a noisy machine, and reasons.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
Backends = Annotated[list[str] | None, typer.Option("--backend", help="Such as torch:cpu. May be repeated.")]
Baseline = Annotated[str, typer.Option(metavar="V[@B]", help="The variant that ratios refer to.")]
FailIf = Annotated[
    list[str] | None, typer.Option(metavar="slower,wrong,error", help="Exit with 3 unless each is ruled out.")
]
_USUAL = Request()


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
        print(text.terminal(f"Warning: {told}"), file=sys.stderr)
    return found


def _fail_for(failures: list[str]) -> None:
    for failure in failures:
        print(text.terminal(f"Failed: {' '.join(failure.split())}"), file=sys.stderr)
    if failures:
        raise typer.Exit(3)


@app.command("list")
def list_experiments(as_json: AsJson = False) -> None:
    """List the experiments, with their variants and axes."""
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


@app.command()
def machine(as_json: AsJson = False, refresh: Annotated[bool, typer.Option(help="Probe again.")] = False) -> None:
    """Describe this machine, and say which backends work on it."""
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


@app.command()
def run(
    subject: Annotated[str, typer.Argument(metavar="EXPERIMENT|FILE.toml|MODEL.py")],
    backend: Backends = None,
    variant: Annotated[list[str] | None, typer.Option(help="May be repeated.")] = None,
    candidate: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="A rewrite of the model, or a folder of them. May be repeated."),
    ] = None,
    fixed: Annotated[list[str] | None, typer.Option("--set", metavar="AXIS=VALUE", help="May be repeated.")] = None,
    sweep: Annotated[
        list[str] | None, typer.Option(metavar="AXIS[=V1,V2,LOW..HIGH]", help="An axis to vary. Repeat it for a grid.")
    ] = None,
    python: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="An interpreter. Repeat it to race versions.")
    ] = None,
    fail_if: FailIf = None,
    baseline: Baseline = "",
    dtype: Annotated[str, typer.Option(help="float32 unless given.")] = "",
    threads: Annotated[int | None, typer.Option(help="CPU threads. One per core unless given.")] = None,
    budget: Annotated[
        float | None, typer.Option(help=f"Sampling time per variant and size, {_USUAL.budget} s.")
    ] = None,
    timeout: Annotated[float | None, typer.Option(help=f"The longest call, {_USUAL.timeout} s.")] = None,
    clock: Annotated[str | None, typer.Option(metavar="batch|each|device")] = None,
    cache_state: Annotated[str | None, typer.Option("--cache", metavar="warm|cold")] = None,
    tf32: Annotated[bool | None, typer.Option(help="Allow TF32 in float32 products on CUDA.")] = None,
    margin: Annotated[float | None, typer.Option(help=f"Differences under {_USUAL.margin} are ties.")] = None,
    stop_early: Annotated[bool, typer.Option(help="Stop sampling once the answer is settled.")] = True,
    seed: Annotated[int | None, typer.Option(help="Seeds the inputs and the order of timing.")] = None,
    label: Annotated[str, typer.Option(help="A name for History.")] = "",
    explain: Annotated[
        bool, typer.Option("--explain", help="Profile each variant, and measure the device's limits.")
    ] = False,
    crossover: Annotated[bool, typer.Option("--crossover", help="Narrow down each change of lead.")] = False,
    tune: Annotated[
        bool, typer.Option("--tune", help="Search an experiment's kernels for their best parameters.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Race an experiment or your own comparison, find what makes a model faster, or judge rewrites of it."""
    given = {
        "backends": backend,
        "variants": variant,
        "pythons": flags.pythons(python) if python else None,
        "fail_if": flags.conditions(fail_if or []),
        "baseline": baseline or None,
        "dtype": dtype or None,
        "threads": threads,
        "budget": budget,
        "timeout": timeout,
        "clock": clock,
        "cache": cache_state,
        "tf32": tf32,
        "margin": margin,
        "stop_early": stop_early,
        "seed": seed,
        "explain": explain,
        "crossover": crossover,
        "tune": tune,
    }
    request = flags.named_subject(subject, candidate or ()).changed(
        **{name: value for name, value in given.items() if value is not None}
    )
    request = flags.with_axes(request, fixed or [], sweep or [])
    said = _say_if_the_gpu_is_unused(plan.complete(request))
    with terminal.progress_bar() as bar:
        result = racing.race(request, on_progress=bar.follow, label=os.fsencode(label).decode(errors="replace"))
    _say_if_the_gpu_is_unused(result.request, said)  # Some causes show only when a framework starts.
    _show(result, as_json)
    status = result.run.state.status
    if status == "failed" and as_json:
        print(result.run.state.message, file=sys.stderr)
    if status != "stopped":
        _fail_for(gate.of_a_run(result).failures)
    raise typer.Exit(130 if status == "stopped" else 0 if status == "done" and result.timed else 1)


@app.command()
def runs(search: Annotated[str, typer.Argument(help="Words to look for.")] = "", as_json: AsJson = False) -> None:
    """List stored runs, newest first."""
    entries = [asdict(history.entry(run_id)) for run_id in history.search(store.run_ids(), search)]
    if as_json:
        return _print_json(entries)
    shown = ("run", "status", "title", "label", "origin")
    terminal.show_table([{name.capitalize(): entry[name] for name in shown} for entry in entries])
    if not entries:
        terminal.say("No runs found. Make one with: run filter")


@app.command()
def show(run: str, baseline: Baseline = "", as_json: AsJson = False) -> None:
    """Show a stored run, against another baseline if you like."""
    _show(Result(store.named(run).read(), baseline), as_json)


@app.command()
def compare(first: str, second: str, fail_if: FailIf = None, as_json: AsJson = False) -> None:
    """Compare two runs, and say what differed between them."""
    conditions, compared = (
        flags.conditions(fail_if or []),
        Compared(Result(store.named(first).read()), Result(store.named(second).read())),
    )
    answer = gate.between(compared, conditions)
    if as_json:
        _print_json(compared.as_json() | {"gate": answer.as_json() if conditions else None})
    else:
        for table in (tables.differences, tables.matches, tables.changed_outcomes):
            terminal.show_table(table(compared))
        terminal.say(compared.finding(), "bold")
        terminal.show_unconfirmed(answer)
    _fail_for(answer.failures)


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


@app.command()
def export(
    run: str,
    format_name: Annotated[str, typer.Option("--format", metavar="|".join(exports.FORMATS))],
    output: Annotated[Path, typer.Option(metavar="FILE", help="- for stdout.")],
    baseline: Baseline = "",
) -> None:
    """Write a run as a report, a table, data or a script."""
    content = exports.export(store.named(run).read(), format_name, baseline)
    if str(output) == "-":
        sys.stdout.buffer.write(content)
    else:
        _write(output, content)


@app.command("import")
def import_file(file: Path, as_json: AsJson = False) -> None:
    """Add a run that was exported as JSON. It runs no code."""
    try:
        with file.open("rb") as source:
            folder, is_new = archive.import_run(source.read(archive.MAX_BYTES + 1))
    except OSError as error:
        raise Refused(f"Cannot read {file}: {error.strerror}. Check the path.") from None
    if as_json:
        return _print_json({"run": folder.id, "new": is_new})
    terminal.say(f"Imported {folder.id}" if is_new else f"Already here as {folder.id}")


@app.command()
def claims(
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write an HTML report.")] = None,
    as_json: AsJson = False,
) -> None:
    """Test ten published claims on this machine."""
    trials.start_all(lambda request, label: header.open_run(header.describe(request), label=label))
    folders = trials.latest_folders()
    with Pool() as pool, terminal.progress_bar() as bar:
        for position, (name, folder) in enumerate(folders.items()):
            bar.show(f"Testing {name}", position / len(folders))
            carry_out(pool, folder)
            if folder.state().status == "stopped":
                raise typer.Exit(130)
    outcome = trials.finished_results(), trials.latest_refusals()
    if report:
        _write(report, catalogue.claims_report(*outcome))
    judged = catalogue.claims_json(*outcome)
    if as_json:
        return _print_json(judged)
    for each in judged:
        terminal.say(f"\n{each['claim']}: {judges.FINDINGS[each['finding']].lower()}", "bold")
        terminal.say(f"{each['detail']}\nSource: {each['source']} {each['published']}")
        terminal.show_table(each["table"])
        for warning in each["warnings"]:
            terminal.say(f"Warning: {warning}", "yellow")


def _say_check(check: selfcheck.Check) -> None:
    subject = ": ".join(filter(None, [check.backend, check.check]))
    style = {"fail": "red", "missed": "red", "skipped": "dim", "pass": "", "measured": ""}.get(check.status, "yellow")
    terminal.say(f"{check.status:<10} {subject}. {check.detail}", style)


@app.command("selfcheck")
def run_selfcheck(backend: Backends = None, as_json: AsJson = False) -> None:
    """Say whether this machine's figures can be trusted."""
    if as_json:
        with terminal.progress_bar() as bar:
            checks = selfcheck.selfcheck(backend or (), bar.show)
    else:
        checks = selfcheck.selfcheck(backend or (), terminal.say_waits, on_check=_say_check)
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
    raise typer.Exit(0 if trusted else 1)


@app.command("gpu-check")
def run_gpu_check(
    backend: Backends = None,
    output: Annotated[Path, typer.Option(metavar="FOLDER", help="For the report and the runs.")] = Path("gpu-check"),
    minutes: Annotated[float, typer.Option(min=0.01, help="The longest that it may take.")] = 20,
    short: Annotated[bool, typer.Option("--short", help="Small sizes and one claim, to try the command.")] = False,
) -> None:
    """Check results, clocks, targets and claims on a GPU, and write a report."""
    report = gpu_check(output, backend or (), short, 60 * minutes, _say_check)
    terminal.say(f"{report.verdict()} The report is {report.path}", "bold")
    raise typer.Exit(0 if report.accepted else 1)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def ui(context: typer.Context) -> None:
    """Open the dashboard. Further flags go to Streamlit."""
    if not installed("streamlit"):
        raise Refused("The dashboard needs Streamlit. Run pip install streamlit plotly.")
    command = [sys.executable, "-P", "-m", "streamlit", "run", str(Path(__file__).parents[2] / "app.py"), *context.args]
    if os.name == "nt":  # Windows cannot replace a process.
        raise typer.Exit(subprocess.call(command))
    os.execv(sys.executable, command)


def main(program: str = "python -m kernels") -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")  # A legacy Windows code page lacks some of the units.
    try:
        status = app(sys.argv[1:] or ["--help"], prog_name=program, standalone_mode=False)
        print(end="", flush=True)
        sys.exit(status)
    except (KeyboardInterrupt, typer.Abort):
        sys.exit(130)
    except Refused as refusal:
        message = str(refusal)
    except OSError as error:
        if error.filename or error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EPIPE):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python would try the output again as it exits.
        message = f"Cannot write the output: {error.strerror}. Send it somewhere else."
    except typer.TyperException as error:
        message = f"{error.format_message()} See {program} --help."
    print(text.terminal(" ".join(message.split())), file=sys.stderr)
    sys.exit(2)

"""The command line: it reads the arguments and calls actions.py."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..common.errors import Refused
from ..report import exports
from ..schema.backend import installed
from ..schema.request import Request
from ..suites.finding import asked_for
from . import actions, flags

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


@app.command("list")
def list_experiments(as_json: AsJson = False) -> None:
    """List the experiments, with their variants and axes."""
    actions.list_experiments(as_json)


@app.command()
def machine(as_json: AsJson = False, refresh: Annotated[bool, typer.Option(help="Probe again.")] = False) -> None:
    """Describe this machine, and say which backends work on it."""
    actions.machine(as_json, refresh)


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
    max_memory: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Such as 200MiB. Nothing with a higher peak is named best.")
    ] = None,
    max_score_drop: Annotated[
        float | None, typer.Option(help="Admit approximate recipes whose score falls by no more than this.")
    ] = None,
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
        "max_memory": max_memory,
        "max_score_drop": max_score_drop,
        "stop_early": stop_early,
        "seed": seed,
        "explain": explain,
        "crossover": crossover,
        "tune": tune,
    }
    request = flags.named_subject(subject, candidate or ()).changed(
        **{name: value for name, value in given.items() if value is not None}
    )
    raise typer.Exit(actions.run(flags.with_axes(request, fixed or [], sweep or []), label, as_json))


@app.command()
def judge(
    problems: Annotated[str, typer.Argument(metavar="PROBLEMS", help="A folder of model files, as KernelBench has.")],
    candidates: Annotated[str, typer.Option(metavar="FOLDER", help="Their rewrites.")],
    fixed: Annotated[
        list[str] | None, typer.Option("--set", metavar="AXIS=VALUE", help="For the problems that have that axis.")
    ] = None,
    backend: Annotated[str, typer.Option(help="Such as torch:cpu. The best device unless given.")] = "",
    threads: Annotated[int | None, typer.Option(help="CPU threads. One per core unless given.")] = None,
    budget: Annotated[float | None, typer.Option(help=f"Sampling time per candidate, {_USUAL.budget} s.")] = None,
    timeout: Annotated[float | None, typer.Option(help=f"The longest call, {_USUAL.timeout} s.")] = None,
    seed: Annotated[int | None, typer.Option(help="Seeds the inputs and the order of timing.")] = None,
    ray: Annotated[str, typer.Option(metavar="ADDRESS", help="A Ray cluster to judge on. local starts one here.")] = "",
    label: Annotated[str, typer.Option(help="A name for the suite.")] = "",
    as_json: AsJson = False,
) -> None:
    """Judge the candidates of many problems, and report fast_p. The same command again resumes."""
    given = {"backends": [backend] if backend else None, "threads": threads, "budget": budget, "timeout": timeout}
    settings = {name: value for name, value in (given | {"seed": seed}).items() if value is not None}
    raise typer.Exit(actions.judge(asked_for(problems, candidates, fixed or [], settings), ray, label, as_json))


@app.command()
def runs(search: Annotated[str, typer.Argument(help="Words to look for.")] = "", as_json: AsJson = False) -> None:
    """List stored runs, newest first."""
    actions.runs(search, as_json)


@app.command()
def show(run: str, baseline: Baseline = "", as_json: AsJson = False) -> None:
    """Show a stored run, against another baseline if you like."""
    actions.show(run, baseline, as_json)


@app.command()
def compare(first: str, second: str, fail_if: FailIf = None, as_json: AsJson = False) -> None:
    """Compare two runs, and say what differed between them."""
    raise typer.Exit(actions.compare(first, second, flags.conditions(fail_if or []), as_json))


@app.command()
def export(
    run: str,
    format_name: Annotated[str, typer.Option("--format", metavar="|".join(exports.FORMATS))],
    output: Annotated[Path, typer.Option(metavar="FILE", help="- for stdout.")],
    baseline: Baseline = "",
) -> None:
    """Write a run as a report, a table, data, a script or a trace, or a suite as CSV or Markdown."""
    actions.export(run, format_name, output, baseline)


@app.command("import")
def import_file(file: Path, as_json: AsJson = False) -> None:
    """Add a run that was exported as JSON. It runs no code."""
    actions.import_file(file, as_json)


@app.command()
def claims(
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write an HTML report.")] = None,
    as_json: AsJson = False,
) -> None:
    """Test ten published claims on this machine."""
    raise typer.Exit(actions.claims(report, as_json))


@app.command("selfcheck")
def run_selfcheck(backend: Backends = None, as_json: AsJson = False) -> None:
    """Say whether this machine's figures can be trusted."""
    raise typer.Exit(actions.check_the_machine(backend or [], as_json))


@app.command("gpu-check")
def run_gpu_check(
    backend: Backends = None,
    output: Annotated[Path, typer.Option(metavar="FOLDER", help="For the report and the runs.")] = Path("gpu-check"),
    minutes: Annotated[float, typer.Option(min=0.01, help="The longest that it may take.")] = 20,
    short: Annotated[bool, typer.Option("--short", help="Small sizes and one claim, to try the command.")] = False,
) -> None:
    """Check results, clocks, targets and claims on a GPU, and write a report."""
    raise typer.Exit(actions.check_the_gpu(backend or [], output, minutes, short))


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
        print(end="", flush=True)  # So that a full disk shows here.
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
    actions.complain(message)
    sys.exit(2)

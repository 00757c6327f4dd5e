"""`mpitrace run`"""

import contextlib
import socket
from dataclasses import replace
from pathlib import Path

import click

from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.recorder import shm
from mpitrace.cli import _job
from mpitrace.cli._options import capture_options, listen_option, strict_option
from mpitrace.cli._plan import PASSED, READY, Plan, make_plan
from mpitrace.cli._start import behind_gate, detach_collector, open_gate, run_job
from mpitrace.launch import preload
from mpitrace.monitor.metrics import Address
from mpitrace.monitor.static import static_programs

# After a second Ctrl-C. A save takes longer only on a file system that hangs.
_LONGEST_SAVE_SECONDS = 30.0


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--backend",
    type=click.Choice(["auto", "native", "bpf"], case_sensitive=False),
    default="auto",
    show_default=True,
    help="native needs no root; auto takes it for all but a static program.",
)
@click.option(
    "--output-dir",
    type=click.Path(path_type=Path, readable=False),
    metavar="DIR",
    help="The profile folder, which every node must see.  [default: a new one here]",
)
@listen_option
@capture_options
@strict_option
@click.argument("words", metavar="-- COMMAND", nargs=-1, required=True)
def command(
    words: tuple[str, ...],
    backend: str,
    output_dir: Path | None,
    listen: Address | None,
    options: CaptureOptions,
    strict: bool,
) -> None:
    """Start an MPI job, and profile it from its first call. It needs no root.

    The job keeps its input, output, signals and exit status. The report goes to stderr.

    \b
    Examples:
      mpitrace run -- mpirun -n 64 ./solver
      srun mpitrace run --output-dir profile -- ./solver
    """
    if not words[0]:
        raise click.UsageError("The command after `--` is empty.")
    environment = _job.original_environment()
    plan = make_plan(words, environment, output_dir)
    static = static_programs(words)
    uses_bpf = backend == "bpf" or (backend == "auto" and bool(static))
    if not (uses_bpf and static):
        preload.recorder_path()  # Raises, before anything has been made.
    speaks = plan.rank is None or not plan.rank.rank
    plan, made_folder = _prepare_folder(plan, speaks)
    folder = None if made_folder is None else plan.folder

    # Under a launcher, the first rank of each node collects, and the others step aside.
    if uses_bpf:
        job = behind_gate(words, environment, plan, static)
        gate = open_gate(plan)
        claim = gate.fileno() if gate else None
    else:
        job = preload.with_recorder(
            words, environment, plan.name, folder, options.functions, options.messages
        )
        gate, claim = None, _claim(plan)
        if static and speaks:
            click.echo(f"Warning: {words[static[0]]} needs `mpitrace link` first.", err=True)
    if claim is None and plan.rank:
        _job.become(*job)
    runs_untraced = uses_bpf and backend == "auto"

    def collect(line: socket.socket) -> None:
        detach_collector()
        # Imported here, so that the job need not wait for it.
        from mpitrace.cli import _collect

        task = _collect.Task(plan, options, listen, gate, bool(folder), runs_untraced, strict)
        _collect.collect(task, line)

    supervisor = _job.Supervisor()
    collector = _job.fork_helper(collect, keep=[] if claim is None else [claim])
    if gate:
        gate.close()
    is_ready = not (uses_bpf or listen) or supervisor.wait_for(collector) == READY
    status, is_saved = 1, True
    if is_ready or runs_untraced:
        status = run_job(supervisor, job, collector)
        # Whoever started `run` may kill all that is left once it exits, the collector too.
        heard = [supervisor.wait_for(collector, grace=_LONGEST_SAVE_SECONDS)]
        is_saved = heard[0] is not None
        while heard[-1]:
            heard.append(supervisor.wait_for(collector))
        status = status or int(strict and PASSED not in heard)
    if made_folder and is_saved and not plan.rank:
        with contextlib.suppress(OSError):
            plan.folder.rmdir()  # Only if it is empty.
    _job.exit_like(status)


def _prepare_folder(plan: Plan, speaks: bool) -> tuple[Plan, bool | None]:
    """Also whether the folder is new, or None if there is none, which does not stop the job."""
    try:
        return plan, plan.make(plan.folder)
    except OSError as error:
        cause = f"cannot write to {plan.folder}: {error.strerror}."
    try:
        is_new, plan = plan.make(plan.spare_folder), replace(plan, folder=plan.spare_folder)
        outcome = f"The profile will be in {plan.folder}"
    except OSError:
        is_new, outcome = None, "The profile will be a temporary file, and cover this node alone."
    if speaks:
        click.echo(f"Warning: {cause} {outcome}", err=True)
    return plan, is_new


def _claim(plan: Plan) -> int | None:
    try:
        return shm.claim(plan.name)
    except OSError:
        return None

"""`mpitrace run`"""

import contextlib
import socket
from pathlib import Path

import click

from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.native import launch, shm
from mpitrace.capture.native.static import static_programs
from mpitrace.cli import _job
from mpitrace.cli._options import capture_options
from mpitrace.cli._output import Address, listen_option
from mpitrace.cli._plan import READY, Plan, make_plan, prepare_folder
from mpitrace.cli._start import behind_gate, detach_collector, open_gate, supervise
from mpitrace.cli._strict import strict_option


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
        launch.recorder_path()  # Raises, before anything has been made.
    speaks = plan.rank is None or not plan.rank.rank
    made_folder = _prepare_folder(plan, speaks)
    can_save = made_folder is not None

    # Under a launcher, the first rank of each node collects, and the others step aside.
    if uses_bpf:
        job = behind_gate(words, environment, plan, static)
        gate = open_gate(plan)
        claim = gate.fileno() if gate else None
    else:
        folder = plan.folder if can_save else None
        job = launch.with_recorder(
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

        task = _collect.Task(plan, options, listen, gate, can_save, runs_untraced, strict)
        _collect.collect(task, line)

    supervisor = _job.Supervisor()
    collector = _job.fork_helper(collect, keep=[] if claim is None else [claim])
    if gate:
        gate.close()
    is_ready = not (uses_bpf or listen) or supervisor.wait_for(collector) == READY
    status = supervise(supervisor, job, collector) if is_ready or runs_untraced else 1
    if made_folder and not plan.rank:
        with contextlib.suppress(OSError):
            plan.folder.rmdir()  # Only if it is empty.
    _job.exit_like(status)


def _prepare_folder(plan: Plan, speaks: bool) -> bool | None:
    """Whether the folder is new, or None if it cannot be used, which does not stop the job."""
    try:
        return prepare_folder(plan.folder)
    except OSError as error:
        if speaks:
            click.echo(
                f"Warning: cannot write to {plan.folder}: {error.strerror}. No profile will be "
                "saved, and the report will cover this node alone.",
                err=True,
            )
        return None


def _claim(plan: Plan) -> int | None:
    try:
        return shm.claim(plan.name)
    except OSError:
        return None

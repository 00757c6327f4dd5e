"""Runs a generated program until it stands still, and has mpitrace explain it."""

import contextlib
import json
import os
import struct
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from support.faults.generate import Program
from support.mpis import MPICH4, session_folder
from support.processes import Process, run, wait_until
from support.product import mpitrace_command
from support.programs import build

# As in frame.c.in: a flag, and a count of calls for two threads of eight ranks.
_BOARD = struct.Struct("17q")
_STILL_SECONDS = 1.0
_ATTEMPTS = 5
_NICE = 12


@dataclass(frozen=True)
class Trial:
    program: Program
    # The JSON of `diagnose`.
    verdict: dict

    @property
    def cause(self):
        """The first finding, if the job was found to hang."""
        return self.verdict["findings"][0] if self.verdict["verdict"] == "hung" else None

    @property
    def is_right(self):
        """The faulty rank is named, with at most one other unless they form a cycle."""
        if not self.cause or self.program.rank not in self.cause["culprits"]:
            return False
        is_cycle = self.cause["kind"] == "point_to_point_deadlock" or self.cause["proof"] == "cycle"
        return is_cycle or len(self.cause["culprits"]) <= 2

    @property
    def is_unjust(self):
        """Some finding names one innocent rank alone, with high confidence."""
        return any(
            finding["confidence"] == "high"
            and len(finding["culprits"]) == 1
            and finding["culprits"] != [self.program.rank]
            for finding in self.verdict["findings"]
        )


def try_program(program, mpi, *, under_run, profile=None, seconds=2):
    """None if the program ends by itself. Its own counters tell, and not mpitrace.

    A program with a pause must run to its end afterwards. `profile` is a file for the evidence.
    """
    with tempfile.TemporaryDirectory(prefix="mpitrace-fault-") as name:
        folder = Path(name)
        board = folder / "board"
        board.write_bytes(bytes(_BOARD.size))
        prefix = (
            [mpitrace_command(), "run", "--output-dir", folder / "run", "--"] if under_run else []
        )
        command = mpi.command(_built(program, mpi), ranks=program.size)
        env = {**mpi.env, **session_folder(folder)}
        with Process([*prefix, *command], cwd=folder, env=env) as job:
            options = ["--duration", seconds, *(["--output", profile] if profile else [])]
            verdict = _verdict_at_standstill(job, mpi, board, program.size, options)
            if program.fault in ("sleep", "compute"):
                with board.open("r+b") as file:
                    file.write(b"\1")
                job.wait()
        return verdict and Trial(program, verdict)


def _built(program, mpi):
    source = Path(tempfile.gettempdir(), f"mpitrace-fault-{program.seed}-{program.fault}-{mpi}.c")
    source.write_text(program.source)
    try:
        return build(mpi, source, flags=["-O2"], name="solver")
    finally:
        source.unlink()


def _lower_priority(job):
    """Ranks that spin in a hang would take the cores from the other trials."""
    for process in job.family():
        with contextlib.suppress(psutil.Error, ProcessLookupError):
            for thread in process.threads() if process.name() == "solver" else ():
                os.setpriority(os.PRIO_PROCESS, thread.id, _NICE)


def _verdict_at_standstill(job, mpi, board, size, options):
    def has_ended():
        return job.returncode is not None

    def calls():
        return _BOARD.unpack(board.read_bytes())[1:]

    wait_until(lambda: has_ended() or all(calls()[: 2 * size : 2]), "the ranks' first step")
    assert any(calls()), f"the job did not start: {job}"
    # Open MPI's ranks yield, and would then get no CPU at all.
    if mpi is MPICH4:
        _lower_priority(job)
    # On a crowded machine, a job can stand still and then move on.
    for _ in range(_ATTEMPTS):
        seen, since = calls(), time.monotonic()
        while not has_ended() and time.monotonic() - since < _STILL_SECONDS:
            time.sleep(0.05)
            if calls() != seen:
                seen, since = calls(), time.monotonic()
        if has_ended():
            return None
        command = [mpitrace_command(), "diagnose", "--pid", job.pid, "--format", "json", *options]
        tool = run(command, status=None)
        if calls() == seen and not has_ended():
            assert tool.returncode in (0, 3), tool
            return json.loads(tool.stdout)
    raise AssertionError(f"the job neither ends nor stands still: {job}")

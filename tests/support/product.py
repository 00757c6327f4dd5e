"""Runs `mpitrace` as a user does, and reads its JSON."""

import atexit
import compileall
import contextlib
import json
import shutil
import signal
import sys
import sysconfig
import tempfile
import venv
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import psutil
from packaging.requirements import Requirement

from support.paths import ROOT
from support.processes import Process
from support.requirements import require_root


def mpitrace_command(user=None):
    """The path of the `mpitrace` command: this checkout's, or a copy that `user` can reach."""
    return _public_copy() if user else Path(sys.executable).with_name("mpitrace")


@cache
def _public_copy():
    """The checkout may sit in a folder that only root can enter, so other users get a copy."""
    require_root()
    prefix = Path(tempfile.mkdtemp(prefix="mpitrace-public-"))
    atexit.register(shutil.rmtree, prefix)
    venv.create(prefix, symlinks=True)
    prefix.chmod(0o755)
    source = Path(sysconfig.get_path("purelib"))
    target = prefix / source.relative_to(sys.prefix)
    for name in _installed_names("mpitrace"):
        (shutil.copytree if (source / name).is_dir() else shutil.copy2)(
            source / name, target / name
        )
    shutil.copytree(ROOT / "mpitrace", target / "mpitrace", dirs_exist_ok=True)
    compileall.compile_dir(target / "mpitrace", quiet=1)
    shutil.copy2(Path(sys.executable).with_name("py-spy"), prefix / "bin")
    command = prefix / "bin/mpitrace"
    command.write_text(f"#!{prefix}/bin/python\nfrom mpitrace.cli.main import main\nmain()\n")
    command.chmod(0o755)
    return command


def _installed_names(project):
    """What a project and its dependencies put in site-packages, less an editable's redirection."""
    installed = distribution(project)
    names = {file.parts[0] for file in installed.files}
    for requirement in map(Requirement, installed.requires or ()):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            names |= _installed_names(requirement.name)
    return {name for name in names - {"..", "__pycache__"} if "editable" not in name}


class Mpitrace(Process):
    """A running `mpitrace`. `prefix` goes before it, as in ["unshare", "--mount"]."""

    def __init__(self, *arguments, prefix=(), user=None, **options):
        super().__init__([*prefix, mpitrace_command(user), *arguments], user=user, **options)

    def send_signal(self, number):
        """Signals mpitrace itself, also where a prefix runs it as a child."""
        if self.returncode is not None:
            return
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.pid)
            while process.name() in ("nsenter", "unshare") and process.children():
                [process] = process.children()
            process.send_signal(number)

    def wait_until_tracing(self):
        self.wait_for_line("Tracing ")
        return self

    def stop(self, number=signal.SIGINT):
        self.send_signal(number)
        return self.wait()

    def json(self):
        return json.loads(self.stdout)

    def error(self):
        """The message that ended the command, checked to be a cause and then a remedy."""
        message = self.stderr[self.stderr.find("Error: ") :]
        assert "Traceback" not in self.stderr and len(message.splitlines()) == 2, self
        return message


class Attachment(Mpitrace):
    """`mpitrace attach`, which saves its profile in `output`."""

    def __init__(self, *arguments, output, job=None, **options):
        self.output = output
        self._job = job
        super().__init__("attach", *arguments, "--output", output, **options)

    def profile(self):
        """Interrupts the tracer, unless its job has ended, and returns what it saved."""
        if self._job is None or self._job.returncode is None:
            self.send_signal(signal.SIGINT)
        return self.final_profile()

    def final_profile(self):
        """Waits for the tracer to end by itself, and returns what it saved."""
        self.wait()
        return json.loads(self.output.read_text())


def ranks_of(profile):
    """The ranks of a profile that holds one job, in rank order."""
    assert len(profile["jobs"]) == 1, [job["launch"] for job in profile["jobs"]]
    return sorted(profile["jobs"][0]["ranks"], key=lambda rank: (rank["rank"] or 0, rank["pid"]))


def counts(rank):
    """{function: calls} for one rank of a profile, less the calls that start and end MPI."""
    life_cycle = {"MPI_Init", "MPI_Init_thread", "MPI_Finalize"}
    functions = rank["functions"].items()
    return {name: figures["calls"] for name, figures in functions if name not in life_cycle}


def barrier_counts(profile):
    """{pid: calls of MPI_Barrier} for every rank of every job."""
    ranks = [rank for job in profile["jobs"] for rank in job["ranks"]]
    return {rank["pid"]: counts(rank).get("MPI_Barrier", 0) for rank in ranks}

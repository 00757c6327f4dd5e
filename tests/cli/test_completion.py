"""Completion, in the real shells."""

import os
import shlex

import pytest

from support.mpis import MPICH4
from support.processes import run
from support.product import mpitrace_command
from support.programs import barriers
from support.requirements import require_program
from support.terminal import Terminal

PATH = f"{mpitrace_command().parent}:{os.environ['PATH']}"
SET_UP = {
    "bash": 'eval "$(_MPITRACE_COMPLETE=bash_source mpitrace)"',
    "zsh": 'autoload compinit; compinit -D -u; eval "$(_MPITRACE_COMPLETE=zsh_source mpitrace)"',
    "fish": "_MPITRACE_COMPLETE=fish_source mpitrace | source",
}
WITHOUT_SETTINGS = {"bash": "--norc", "zsh": "-f", "fish": "--no-config"}


@pytest.mark.parametrize("shell", SET_UP)
def test_tab_completes_an_option(shell, workdir, cleanup):
    command = ["env", f"PATH={PATH}", f"HOME={workdir}", require_program(shell)]
    terminal = cleanup.enter_context(Terminal([*command, WITHOUT_SETTINGS[shell]], workdir))
    terminal.press(f"{SET_UP[shell]}; echo set''up\r")
    terminal.wait_for("setup")
    terminal.press("mpitrace report --basel\t")
    terminal.wait_for("mpitrace report --baseline")


def test_pids_and_jobs_are_those_that_run_and_are_safe_to_insert(launch, pid_namespace):
    for job_id in ("4812", "48$(reboot)"):
        options = {"ranks": 1, "prefix": pid_namespace.prefix, "env": {"SLURM_JOB_ID": job_id}}
        launch(MPICH4, barriers(MPICH4), 1, **options).wait_at("ready")

    def offers(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": len(shlex.split(line)) - 1}
        env = {"_MPITRACE_COMPLETE": "bash_complete", **words}
        output = run([*pid_namespace.prefix, mpitrace_command()], env=env).stdout
        return [each.removeprefix("plain,") for each in output.split()]

    assert offers("mpitrace diagnose --job 48") == ["4812"]
    pids = offers("mpitrace attach --pid ''")
    names = run([*pid_namespace.prefix, "ps", "-o", "comm=", "-p", ",".join(pids)]).stdout
    assert names.split() == ["barriers", "barriers"]

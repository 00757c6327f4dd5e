"""Reads the command line and the variables that the recorder has copied."""

from mpitrace.capture.recorder.table import Table, variables_in
from mpitrace.profile.invocation import Invocation
from mpitrace.target.invocation import invocation_of


def read_invocation(table: Table) -> Invocation | None:
    text = table.array("invocation").tobytes().decode(errors="replace")
    if not text:
        return None
    variables, _, command_line = f"\0{text}".partition("\0\0")
    environment = variables_in(variables) | table.launcher_variables()
    return invocation_of(command_line, environment, table.text("control_port") or None)

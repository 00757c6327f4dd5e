"""Reads the command line and the variables that the recorder has copied."""

from mpitrace.capture.recorder.table import Table, variables_in
from mpitrace.profile.invocation import Invocation
from mpitrace.target.invocation import invocation_of


def read_invocation(table: Table) -> Invocation | None:
    if not len(table.array("invocation")):
        return None
    variables, _, command_line = _parts(table)
    environment = variables_in(variables) | table.launcher_variables()
    return invocation_of(command_line, environment, table.text("control_port") or None)


def recorded_variables(table: Table) -> dict[str, str]:
    return variables_in(_parts(table)[0])


def _parts(table: Table) -> tuple[str, str, str]:
    text = table.array("invocation").tobytes().decode(errors="replace")
    return f"\0{text}".partition("\0\0")

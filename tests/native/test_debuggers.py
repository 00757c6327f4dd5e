import re

import pytest
from native.builds import HERE

from support.processes import run
from support.requirements import require_program


@pytest.mark.parametrize("debugger", [["gdb", "-nx", "-batch", "-ex", "bt"], ["eu-stack"]], ids=str)
def test_a_debugger_sees_the_whole_stack(builds, start, debugger):
    require_program(debugger[0])
    program = start(
        [builds("installed").program(HERE / "cases/waiting.c"), "wait_in_a_hooked_call"]
    )
    program.wait_for_line("ready")
    stack = run([*debugger, "-p", program.pid], env={"DEBUGINFOD_URLS": None}).stdout
    functions = re.findall(r"^#\d+ +(?:0x\w+ )?(?:in )?(\S+)", stack, re.M)
    # The library may be stripped, so the trampoline's frame is not told by its name.
    _callee, _trampoline, *callers = functions[functions.index("subject_call") :]
    assert callers[:2] == ["wait_in_a_hooked_call", "main"], stack

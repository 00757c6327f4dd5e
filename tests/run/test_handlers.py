"""The recorder looks at a crash first, and the program must not be able to tell."""

import re
import sys

import pytest

from mpitrace.capture.recorder.folder import load_with_tables
from support.processes import wait_until


@pytest.fixture
def compare(start, preload, workdir):
    """compare(*command) -> its Ending, once its output and status have proved as untraced"""

    def seen(process):
        process.wait(None)
        return process.returncode, process.stdout, re.sub("0x[0-9a-f]{6,}", "", process.stderr)

    def compare(*command):
        plain = start(command)
        traced = start(command, env={"LD_PRELOAD": preload, "MPITRACE_OUTPUT_DIR": workdir})
        assert seen(traced) == seen(plain)
        wait_until(lambda: not traced.family(), "the saver to end")
        [(_, rank)] = load_with_tables([workdir]).each_rank()
        return rank.ending

    return compare


@pytest.mark.parametrize(
    "how", ["query", "recover", "pages", "chain", "children", "own_stack", "deep"]
)
def test_a_signal_that_the_program_survives_is_no_cause(compare, stand_in, how):
    ending = compare(stand_in("handlers.c"), how, "and then fail")
    assert (ending.how, ending.signal, ending.exit_status) == ("finalized", None, 1)


@pytest.mark.parametrize("how", ["default", "raise_again", "once", "second"])
def test_a_fault_is_seen_whatever_its_handler_does(compare, stand_in, how):
    ending = compare(stand_in("handlers.c"), how)
    signal = ending.signal
    assert (signal.name, signal.code, signal.address) == ("SIGSEGV", "SEGV_MAPERR", "0x18")
    assert ending.stack.frames[0].function == "use_signals"


def test_abort_runs_the_handler_and_then_ends_the_rank(compare, stand_in):
    signal = compare(stand_in("handlers.c"), "abort").signal
    assert (signal.name, signal.sender) == ("SIGABRT", "itself")


@pytest.mark.parametrize("how", ["overflow", "overflow_with_sa_onstack"])
def test_our_stack_lets_no_handler_run_that_had_no_room(compare, stand_in, how):
    ending = compare(stand_in("handlers.c"), how)
    assert ending.signal.is_stack_overflow and ending.stack.frames[0].function == "descend"


def test_gfortran_prints_its_own_backtrace(compare, stand_in):
    ending = compare(stand_in("divides.f90", "-ffpe-trap=zero"))
    assert (ending.signal.code, ending.stack.frames[0].line) == ("FPE_FLTDIV", 14)


def test_faulthandler_prints_its_own_traceback(compare, program, workdir):
    library = program(None, "stand_in.c", "-shared", "-fPIC", name="libstand_in.so")
    script = workdir / "peek.py"
    script.write_text(
        f"import ctypes\nctypes.CDLL('{library}').PMPI_Init(0, 0)\nctypes.string_at(24)\n"
    )
    ending = compare(sys.executable, "-X", "faulthandler", script)
    assert (ending.signal.name, ending.signal.address) == ("SIGSEGV", "0x18")
    assert (str(script), 3) in [(frame.file, frame.line) for frame in ending.stack.frames]

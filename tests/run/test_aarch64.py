"""The recorder runs under qemu-user. The other C and the BPF programs are only compiled."""

import re
import struct
from pathlib import Path

import pytest

from mpitrace.bundle import RECORDER_NAME
from mpitrace.capture.bpf.program import Program
from mpitrace.capture.recorder.folder import load_with_tables
from mpitrace.capture.recorder.relink import symbols_to_wrap, wrapping_arguments
from mpitrace.capture.recorder.table import Table
from mpitrace.target import prologue_aarch64
from mpitrace.target.elf import ElfFile
from support.namespaces import with_mounts
from support.paths import ROOT
from support.processes import run
from support.requirements import require_program, require_root

pytestmark = pytest.mark.extended

PROGRAMS = Path(__file__).with_name("programs")
EMULATOR = ["qemu-aarch64", "-cpu", "max,pauth-impdef=on", "-L", "/usr/aarch64-linux-gnu"]
CLOCK_SOURCES = "/sys/devices/system/clocksource/clocksource0/available_clocksource"


def cross_compile(source, output, *flags):
    compiler = require_program(f"aarch64-linux-gnu-{'g++' if source.suffix == '.cc' else 'gcc'}")
    # Signed return addresses, as in Fedora and Ubuntu.
    options = ["-O1", "-D_GNU_SOURCE", "-pthread", "-mbranch-protection=standard"]
    run([compiler, *options, source, "-o", output, *flags])
    return output


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("aarch64")
    # There is no libdw for the other processor here, so what needs it is compiled but not linked.
    (folder / "include").mkdir()
    for name in ("elfutils", "dwarf.h", "gelf.h", "libelf.h"):
        (folder / "include" / name).symlink_to(f"/usr/include/{name}")
    settings = {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": "aarch64",
        "CMAKE_C_COMPILER": require_program("aarch64-linux-gnu-gcc"),
        "CMAKE_C_FLAGS": "-O1 -Werror -mbranch-protection=standard",
        "LIBDW_INCLUDE_DIR": folder / "include",
        "LIBDW_LIBRARY": "dw",
        "LIBELF_LIBRARY": "elf",
    }
    run(
        ["cmake", "-GNinja", "-S", ROOT, "-B", folder, *(f"-D{k}={v}" for k, v in settings.items())]
    )
    listing = run(["ninja", "-C", folder, "-t", "targets", "all"]).stdout.splitlines()
    objects = [line.partition(":")[0] for line in listing if ".o: " in line]
    run(["ninja", "-C", folder, *objects, "mpitrace-recorder", "mpitrace-linked"])
    flags = ["-shared", "-fPIC", "-DLIKE_MPICH"]
    cross_compile(PROGRAMS / "stand_in.c", folder / "libstand_in.so", *flags)
    return folder


@pytest.fixture
def emulate(built, workdir):
    """emulate(file of programs/, *flags, clock=) -> the one Rank"""

    def emulate(source, *flags, clock="arch_sys_counter"):
        program = cross_compile(
            PROGRAMS / source, workdir / "program", *flags, built / "libstand_in.so"
        )
        (workdir / "sources").write_text(f"{clock} \n")
        prefix = with_mounts(["mount", "--bind", workdir / "sources", CLOCK_SOURCES])
        env = {
            "QEMU_SET_ENV": f"LD_PRELOAD={built / 'native/recorder' / RECORDER_NAME}",
            "MPITRACE_OUTPUT_DIR": workdir,
            "MPITRACE_MESSAGES": "1",
        }
        run([*prefix, *EMULATOR, program], env=env)
        [(_, rank)] = load_with_tables([workdir]).each_rank()
        return rank

    return emulate


def calls(rank):
    return {name.removeprefix("MPI_"): stats.calls for name, stats in rank.functions.items()}


@pytest.mark.parametrize("clock", ["arch_sys_counter", "jiffies"])
def test_arguments_results_and_errno_arrive_intact(clock, emulate, workdir):
    rank = emulate("arguments.c", clock=clock)
    kinds = ["Swap_errno", "Sum", "Sixteen", "Third", "Rotate", "Chosen"]
    assert calls(rank) == dict.fromkeys(kinds, 521)
    assert 0 < rank.mpi_seconds < rank.observed_seconds
    [saved] = workdir.glob("*.table")
    with saved.open("rb") as file:
        assert Table.read(file.fileno()).has_flag("COUNTER_CLOCK") == (clock != "jiffies")


@pytest.mark.parametrize("flags", ["-Wl,-z,lazy", "-fno-plt -Wl,-z,now", "-fno-pie -no-pie"])
def test_every_kind_of_reference_is_counted(flags, emulate):
    assert calls(emulate("references.c", *flags.split())) == {
        "Init": 1,
        "Barrier": 4 * 13,
        "Finalize": 1,
    }


def test_fibers_and_cancelled_threads(emulate):
    rank = emulate("stacks.c")
    assert calls(rank) == {"Barrier": 3, "Visit": 2, "Finalize": 1}
    assert all(stats.seconds_exact for stats in rank.functions.values())


def test_exceptions_longjmp_and_backtraces(emulate):
    rank = emulate("leaving.cc")
    assert calls(rank) == {"Visit": 13 + 5 + 1, "Finalize": 1}
    assert sum(count for _, count in rank.functions["MPI_Visit"].histogram) == 13 + 1


def test_arguments_are_read_from_registers_and_the_stack(emulate):
    [peer] = emulate("sending.c").peers
    assert (peer.rank, peer.messages, peer.sent_bytes) == (5, 7, 7 * 33)


def test_a_relinked_program(built, workdir):
    objects = [
        cross_compile(PROGRAMS / name, workdir / f"{name}.o", "-c")
        for name in ("sending.c", "stand_in.c")
    ]
    program = cross_compile(objects[0], workdir / "program", objects[1])
    added = wrapping_arguments(symbols_to_wrap(program), workdir)
    archive = built / "native/recorder/libmpitrace-linked.a"
    cross_compile(
        objects[0],
        program,
        objects[1],
        *(archive if word.endswith(".a") else word for word in added),
    )
    run([*EMULATOR, program], env={"MPITRACE_OUTPUT_DIR": workdir})
    [(_, rank)] = load_with_tables([workdir]).each_rank()
    assert calls(rank) == {"Sendrecv": 7, "Finalize": 1}


def words_loaded(machine, monkeypatch):
    """The places, in any structure, from which the entry program loads a word."""
    monkeypatch.setattr("platform.machine", lambda: machine)
    program = Program(1, {"HAS_COOKIES": 1, "MESSAGES": 1, "EACH_CALL": 1})
    try:
        code = program._bytecode.code["on_entry"]
    finally:
        program.close()
    return {
        at // 8 for operation, _, at, _ in struct.iter_unpack("<BBhi", code) if operation == 0x79
    }


def test_the_bpf_programs_read_its_link_register_and_stack_pointer(monkeypatch):
    require_root()
    assert {30, 31} <= words_loaded("aarch64", monkeypatch) - words_loaded("x86_64", monkeypatch)


def test_inner_probes_agree_with_objdump_on_every_function_of_the_c_library():
    library = "/usr/aarch64-linux-gnu/lib/libc.so.6"
    listing = run(["aarch64-linux-gnu-objdump", "-dF", "--no-show-raw-insn", library]).stdout
    firsts = re.findall(r"(?m)> \(File Offset: (\w+)\):\n.*:\t(.*)", listing)
    placed = 0
    with open(library, "rb") as file:
        elf = ElfFile(file.fileno())
        assert elf.is_aarch64
        for offset, text in firsts:
            entry = prologue_aarch64.entry_point(elf.read, int(offset, 16))
            inner = prologue_aarch64.inner_point(elf.read, entry)
            if inner is None or text.startswith("bti"):
                continue
            placed += 1
            assert not re.match(r"(b|bl|br|blr|b\.\w+|[ct]bn?z|ret|ld\w+)\b", text)
            lowered = re.match(r"(?:st[pr]\t.*\[sp, #-(\d+)\]!|sub\tsp, sp, #(\w+)$)", text)
            assert 8 * inner.stack_words == (int(lowered[1] or lowered[2], 0) if lowered else 0), (
                text
            )
            written = re.match(r"(?!st|cmp|cmn|tst)\w+\t[xw]([0-7]),", text)
            assert inner.overwritten == ({int(written[1])} if written else set()), text
    assert placed > 0.8 * len(firsts) > 1000

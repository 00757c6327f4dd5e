"""Exact times and results, from probes that leave the stack alone."""

import re
from pathlib import Path

import pytest

from mpitrace.target.catalogue import read_catalogue
from mpitrace.target.elf import ElfFile
from mpitrace.target.exits import find_exits
from support.mpis import DEBIAN_MPIS, PYTHON
from support.processes import run
from support.product import counts, ranks_of
from support.programs import build

PROGRAMS = Path(__file__).with_name("programs")
CONDITIONS = "o no b ae e ne be a s ns p np l ge le g".split()  # noqa: SIM905
TIMED = [
    *(f"MPI_If_{condition}" for condition in CONDITIONS),
    *("MPI_After_a_call", "MPI_Both_ways_return", "MPI_Loop", "MPI_Frame_pointer"),
    *("MPI_Spilled_result", "MPI_Cold_part", "MPI_Switch", "MPI_Tail_call"),
    *("MPI_Jump_to_another", "MPI_Only_a_jump"),
]


def test_each_way_to_return_gives_the_time_and_the_result(launch, attach):
    library = build(None, PROGRAMS / "shapes.S", flags=["-shared"], name="libshapes.so")
    program = build(None, PROGRAMS / "call_shapes.c", flags=[library])
    job = launch(None, program, *TIMED, "MPI_Through_a_pointer", ranks=1)
    [pid] = job.wait_at("ready")
    tracer = attach(job, "--overhead", "off")
    job.advance_to("done")
    [rank] = ranks_of(tracer.profile())

    assert counts(rank) == dict.fromkeys([*TIMED, "MPI_Through_a_pointer"], 23)
    for name in TIMED:
        figures = rank["functions"][name]
        assert (name, figures["seconds_exact"]) == (name, True)
        assert (name, figures["errors"]) == (name, job.told(name)[pid])
    # A probe on the loop's jump would have fired two million times.
    assert rank["overhead_seconds"] < 0.5
    unknown = rank["functions"]["MPI_Through_a_pointer"]
    assert (unknown["state"], unknown["seconds_exact"]) == ("counted", False)
    assert any("MPI_Through_a_pointer" in note for note in rank["notes"])


def test_every_communication_call_has_exits_on_instruction_boundaries(mpi):
    """A probe inside an instruction would corrupt it, so binutils gives a second opinion."""
    mpi.require()
    wanted = re.compile(
        r"(?i)MPI_I?(s?send|recv|sendrecv|wait.*|test.*|barrier|bcast|(all)?reduce)"
    )
    with mpi.library.open("rb") as file:
        elf = ElfFile(file.fileno())
        every = read_catalogue(elf, elf.dynamic_symbols(), is_program=False).functions
        functions = [function for function in every if wanted.fullmatch(function.name)]
        found = find_exits(elf, functions, every)
        assert len(found) > 20 and all(exits and exits.points for exits in found.values())
        addresses = {
            elf.address_of(point.offset) for each in found.values() for point in each.points
        }
        for start in {function.entry.offset for function in functions[::4]}:
            start = elf.address_of(start)
            extent = [f"--start-address={start}", f"--stop-address={start + 4096}"]
            listing = run(["objdump", "-d", "--no-show-raw-insn", *extent, mpi.library]).stdout
            starts = {int(each, 16) for each in re.findall(r"(?m)^ *([\da-f]+):\t", listing)}
            assert {at for at in addresses if start <= at < start + 4080} <= starts


@pytest.mark.parametrize("mpi", DEBIAN_MPIS, ids=str)
def test_mpi4py_gets_exact_times_by_default(mpi, launch, attach):
    job = launch(mpi, PYTHON, build(None, PROGRAMS / "trade.py"))
    job.wait_at("ready")
    tracer = attach(job)
    job.advance_to("done")
    for rank in ranks_of(tracer.profile()):
        for name in ("MPI_Irecv", "MPI_Send", "MPI_Wait", "MPI_Allreduce"):
            # mpi4py calls a function's large-count form where there is one.
            figures = rank["functions"].get(f"{name}_c") or rank["functions"][name]
            assert (figures["calls"], figures["seconds_exact"]) == (13, True)
            assert sum(count for _, count in figures["histogram"]) == 13

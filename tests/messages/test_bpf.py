"""What BPF must keep out of the matrix, and what it must own up to."""

from pathlib import Path

from support.mpis import MPICH4, OPENMPI4
from support.product import ranks_of
from support.programs import build
from support.prometheus import wait_for_calls

PROGRAMS = Path(__file__).with_name("programs")
FLAGS = ("--backend", "bpf", "--messages", "--overhead", "off")


def test_a_components_messages_stay_out_once_it_is_unloaded(launch, attach):
    program = build(OPENMPI4, PROGRAMS / "own_traffic.c")
    job = launch(OPENMPI4, program, env={"OMPI_MCA_io": "romio321"})
    job.wait_at("ready")
    tracer = attach(job, *FLAGS)
    job.advance_to("done")
    wait_for_calls(tracer.address, "MPI_File_close", 2)
    job.advance_to("finalized")
    assert not any("romio" in Path(f"/proc/{pid}/maps").read_text() for pid in job.rank_pids)
    for number, rank in enumerate(ranks_of(tracer.profile())):
        assert [(peer["rank"], peer["sent_bytes"]) for peer in rank["peers"]] == [(1 - number, 52)]


def test_sends_that_cannot_be_read_are_unplaced(launch, attach):
    source = PROGRAMS / "foreign.c"
    library = build(None, source, flags=["-DLIBRARY", "-shared", "-fPIC"], name="libmpi.so")
    job = launch(MPICH4, build(None, source, flags=[library]), ranks=1)
    job.wait_at("ready")
    tracer = attach(job, *FLAGS)
    job.advance_to("done")
    [rank] = ranks_of(tracer.profile())
    assert (rank["peers"], rank["unplaced_messages"], rank["undecoded"]) == ([], 13, ["MPI_Send"])

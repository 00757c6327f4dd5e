"""What the flight recorder keeps of a job, and what of that is saved."""

import signal
from collections import Counter

import pytest
from flight.records import brief, briefs, named, once_in

from mpitrace.analysis.communicators import Communicators
from mpitrace.capture.recorder.folder import load_with_tables
from mpitrace.profile.operations import WORLD
from support.mpis import DEBIAN_MPIS, INTEL, MPICH5_ABI, MPIS, PYTHON
from support.paths import ROOT
from support.product import mpitrace_command
from support.programs import build


def check_communicators(ranks, folder):
    """Against the members that MPI itself gave each rank."""
    shared, keys = Communicators(ranks), {}
    for rank in ranks:
        for line in (folder / f"members.{rank.rank}").read_text().splitlines():
            name, *members = line.split()
            view = named(rank, name)
            found = shared.of(rank, rank.communicators.index(view))
            assert [str(found.world_rank(n)) for n in range(len(members))] == members, name
            keys.setdefault((name, *members), set()).add(view.key)
    assert all(len(each) == 1 for each in keys.values())
    known = {(name, key) for (name, *_), [key] in keys.items() if key}
    assert len({key for _, key in known}) == len(known) >= 9


def check_counts(rank):
    assert named(rank, "backwards").collectives == 3 + 2 * 13
    assert named(rank, "last").collectives == 3
    assert named(rank, "field.dat").collectives == 1
    assert [each.collectives for each in rank.communicators if each.kind == "window"] == [0, 2]
    assert rank.flight.has_all_channels
    calls, right = Counter(), (rank.rank + 1) % 4
    for channel in rank.flight.channels:
        calls[brief(rank, channel.operation)] += channel.calls
    assert calls["MPI_Send_init", WORLD, right, 11] == 7
    sends = [
        each
        for each in rank.flight.channels
        if (each.operation.function, each.operation.kind) == ("MPI_Sendrecv", "send")
    ]
    assert sum(each.calls for each in sends) == 97
    assert sum(each.tag_sum or each.operation.tag for each in sends) == sum(range(100, 197))
    barriers = [
        each.calls
        for each in rank.flight.channels
        if brief(rank, each.operation)[:2] == ("MPI_Barrier", "backwards")
    ]
    assert sorted(barriers) == ([1, 12] if rank.rank == 2 else [13])


def check_what_is_open(ranks):
    waiter, receiver, poller, holder = ranks
    requests = [("MPI_Irecv", "backwards", 0, 21), ("MPI_Ibcast", WORLD, 3, None)]
    assert briefs(waiter, waiter.flight.open) == requests
    assert briefs(waiter, waiter.current_call.operations) == requests
    assert [each.size_bytes for each in waiter.flight.open] == [40, 4]
    assert briefs(receiver, receiver.current_call.operations) == [("MPI_Recv", WORLD, 0, 900)]
    assert not receiver.flight.open
    assert set(briefs(poller, (poller.current_call or poller.last_call).operations)) == {
        ("MPI_Irecv", "backwards", "any", "any"),
        ("MPI_Iprobe", WORLD, 3, 23),
    }
    epoch, lock = sorted(holder.flight.open, key=lambda each: each.kind)
    assert (lock.function, lock.peer, lock.is_exclusive) == ("MPI_Win_lock", 3, True)
    assert (epoch.function, holder.communicators[epoch.group].kind) == ("MPI_Win_post", "group")
    assert all(rank.flight.has_all_open for rank in ranks)


def check_history(ranks):
    waiter, _, poller, _ = ranks
    assert briefs(waiter, waiter.threads[0].recent[-4:-1]) == [
        ("MPI_Send", WORLD, 1, 901),
        ("MPI_Irecv", "backwards", 0, 21),
        ("MPI_Ibcast", WORLD, 3, None),
    ]
    # Thousands of polls have left one entry each, and pushed nothing out.
    assert poller.functions["MPI_Test"].calls > 128
    recent = poller.threads[0].recent
    assert {each.function for each in recent[-2:]} == {"MPI_Test", "MPI_Iprobe"}
    assert recent[-3].function == "MPI_Irecv"
    tags = [each.tag for each in recent if (each.function, each.kind) == ("MPI_Sendrecv", "send")]
    assert tags == list(range(100, 197))


def test_a_hung_job_is_saved_with_its_flight_record(mpi, program, launch, workdir):
    prefix = [mpitrace_command(), "run", "--listen", "0", "--output-dir", "out", "--"]
    job = launch(mpi, program(mpi, "everything.c"), ranks=4, prefix=prefix)
    pids = job.wait_at("ready")
    job.release()
    once_in(pids, "MPI_Waitall", "MPI_Recv", "MPI_Test MPI_Iprobe")
    job.send_signal(signal.SIGTERM)
    job.wait(None)
    ranks = [rank for _, rank in load_with_tables([workdir / "out"]).each_rank()]
    check_communicators(ranks, workdir)
    for rank in ranks:
        check_counts(rank)
    check_what_is_open(ranks)
    check_history(ranks)


def check_crossed(job):
    pids = job.wait_at("ready")
    job.release()
    first, second = once_in(pids, "MPI_Waitall", "MPI_Bcast MPI_Bcast_c")
    waits = (each.call for each in first.threads if each.call)
    [receive] = next(call for call in waits if call.function == "MPI_Waitall").operations
    [broadcast] = second.current_call.operations
    assert (receive.peer, receive.tag, broadcast.root, broadcast.sequence) == (0, 6, 1, 0)
    ours, theirs = first.communicators[receive.communicator], second.communicators[-1]
    assert ours.key == theirs.key == f"{WORLD}/0:0"


@pytest.mark.parametrize(
    ("library", "flags"),
    [
        *((each, "") for each in DEBIAN_MPIS),
        *(pytest.param(each, "-DF08", marks=pytest.mark.extended) for each in DEBIAN_MPIS),
        pytest.param(INTEL, "", marks=pytest.mark.extended),
    ],
    ids=str,
)
def test_fortran_under_a_sites_preload(library, flags, preloaded):
    crossed = build(library, ROOT / "tests/arguments/crossed.F90", flags=flags.split())
    check_crossed(preloaded(library, crossed))


@pytest.mark.parametrize(
    "library",
    [
        pytest.param(each, marks=[pytest.mark.extended] * (each is not DEBIAN_MPIS[0]))
        for each in MPIS
        if each is not MPICH5_ABI
    ],
    ids=str,
)
def test_mpi4py_under_a_sites_preload(library, preloaded):
    job = preloaded(library, PYTHON, build(library, ROOT / "tests/arguments/crossed.py"))
    check_crossed(job)

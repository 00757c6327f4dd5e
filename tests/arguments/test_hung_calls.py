"""What each MPI leaves of a hung call's arguments: the table in docs/support.md."""

import random
from pathlib import Path

import pytest
from arguments.reading import Reader, described, has

from fuzz.memory import damaged_memory
from mpitrace.analysis.diagnose import diagnose
from mpitrace.capture.inspection import arguments
from mpitrace.output.encoding import encode
from mpitrace.profile.decoding import Decoder
from support import profiles
from support.mpis import MPICH5, OPENMPI4, OPENMPI5
from support.programs import build

HERE = Path(__file__).parent
WORLD = {"on": [0, 1, 2, 3], "name": "MPI_COMM_WORLD"}
COPY, REVERSED, SHUFFLED = {"on": [0, 1, 2, 3]}, {"on": [3, 2, 1, 0]}, {"on": [2, 0, 3]}
EVEN = {"on": [0, 2], "name": "every other"}
WINDOW, FILE = {**REVERSED, "name": "counter"}, {**REVERSED, "name": "data"}
LARGE_BYTES = 4 << 21


def send(on, peer, tag, **more):
    return {"kind": "send", **on, "peer": peer, "tag": tag, **more}


def receive(on, peer, tag, **more):
    return send(on, peer, tag, kind="receive", **more)


def collective(on, **more):
    return {"kind": "collective", **on, **more}


# Each step of hung_calls.c: the function that rank 0 hangs in, and its operations.
STEPS = {
    "recv": ("MPI_Recv", receive(WORLD, 2, 41, size_bytes=20)),
    "recv_any": ("MPI_Recv", receive(EVEN, "any", "any")),
    "ssend": ("MPI_Ssend", send(REVERSED, 1, 43)),
    "send": ("MPI_Send", send(SHUFFLED, 2, 47, size_bytes=LARGE_BYTES)),
    "sendrecv": ("MPI_Sendrecv", send(WORLD, 1, 53, is_complete=True), receive(WORLD, 3, 59)),
    "probe": ("MPI_Probe", send(WORLD, 3, 61, kind="probe")),
    "iprobe": ("MPI_Iprobe", send(COPY, 1, 109, kind="probe")),
    "barrier": ("MPI_Barrier", collective(COPY)),
    "bcast": ("MPI_Bcast", collective(COPY, root=3, size_bytes=44)),
    "reduce": ("MPI_Reduce", collective(REVERSED, root=3, operator="MPI_MAX", size_bytes=52)),
    "allreduce": ("MPI_Allreduce", collective(WORLD, operator="MPI_SUM", size_bytes=68)),
    "gather": ("MPI_Gather", collective(REVERSED, root=3)),
    "scatter": ("MPI_Scatter", collective(WORLD, root=2)),
    "alltoall": ("MPI_Alltoall", collective(COPY, size_bytes=8)),
    "split": ("MPI_Comm_split", collective(COPY)),
    "wait": ("MPI_Wait", receive(REVERSED, 1, 67, is_complete=False)),
    "waitall": (
        "MPI_Waitall",
        {"is_complete": True},
        receive(WORLD, 3, 73, is_complete=False),
        send(WORLD, 2, 79, is_complete=False),
        send(SHUFFLED, 2, 83, is_complete=False),
        collective(COPY, is_complete=False),
    ),
    "waitany": ("MPI_Waitany", receive(WORLD, "any", 89), receive(WORLD, 1, 97)),
    "test": ("MPI_Test", receive(WORLD, 2, 101, is_complete=False)),
    "fence": ("MPI_Win_fence", collective(WINDOW)),
    "lock": ("MPI_Win_lock", {"kind": "lock", **WINDOW, "peer": 1, "is_exclusive": True}),
    "holding": ("MPI_Barrier", collective(WORLD)),
    "win_start": ("MPI_Win_start", {"kind": "epoch", **WINDOW, "group": [2]}),
    "win_wait": ("MPI_Win_wait", {"kind": "epoch", **WINDOW, "group": [3, 1]}),
    "win_free": ("MPI_Win_free", collective(WINDOW)),
    "file_open": ("MPI_File_open", collective(REVERSED)),
    "file_write": ("MPI_File_write_at_all", collective(FILE)),
    "file_close": ("MPI_File_close", collective(FILE)),
}
# One step for each communicator, window and file.
STEPS_BY_OBJECT = ("recv", "recv_any", "ssend", "send", "barrier", "fence", "file_write")
UNEXPECTED = [send(WORLD, 1, 103, size_bytes=12), send(REVERSED, 1, 107, size_bytes=12)]
EPOCHS = {
    "lock": [],
    "holding": [{"kind": "lock", **WINDOW, "peer": 2}],
    "win_wait": [{"kind": "epoch", **WINDOW, "group": [3, 1]}],
    "file_open": [],
}

# What an MPI need not give, by step and operation.
_ISEND = {("waitall", 2): "peer tag", ("waitall", 3): "peer tag"}
LACKS = {
    "mpich5": _ISEND,
    "mpich5-abi": {**_ISEND, ("win_start", 0): "on name group"},
    "intel": {
        **dict.fromkeys(_ISEND, "on name peer tag"),
        ("ssend", 0): "tag",
        ("send", 0): "tag size_bytes",
        ("probe", 0): "tag",
        ("iprobe", 0): "tag",
    },
}
UCX = {
    "OMPI_MCA_pml": "ucx",
    "OMPI_MCA_pml_ucx_tls": "any",
    "OMPI_MCA_pml_ucx_devices": "any",
    "UCX_TLS": "posix,self",
    "MPIR_CVAR_NOLOCAL": "1",
}
RDMA = {"OMPI_MCA_osc": "rdma", "OMPI_MCA_btl_vader_single_copy_mechanism": "emulated"}
MESSAGES = ["recv", "recv_any", "sendrecv", "waitall", "waitany", "test"]
WINDOWS = ["fence", "lock", "holding", "win_start", "win_wait", "win_free"]


def go_through(launch, mpi, steps, lacks, env=None):
    """Yields at each step, while rank 0 hangs as it should."""
    job = launch(mpi, build(mpi, HERE / "hung_calls.c"), *steps, ranks=4, env=env)
    with Reader() as reader:
        for step in steps:
            job.wait_at("held", 3)
            [pid] = job.wait_at("ready", 1)
            job.release(pid)
            function, *operations = STEPS[step]
            expected = [
                operation | dict.fromkeys(lacks.get((step, n), "").split())
                for n, operation in enumerate(operations)
            ]
            rank = reader.expect(pid, function, expected)
            check_rest(step, rank)
            yield step, reader, rank
            job.release()
    job.wait()


def check_rest(step, rank):
    arrived = sorted((described(rank, each) for each in rank.unexpected), key=lambda m: m["tag"])
    expected = UNEXPECTED if step == "recv" else []
    assert len(arrived) == len(expected) and all(map(has, arrived, expected)), (step, arrived)
    assert rank.has_all_unexpected or step != "recv"
    if step in EPOCHS:
        epochs = [described(rank, each) for each in rank.epochs]
        assert len(epochs) == len(EPOCHS[step]) and all(map(has, epochs, EPOCHS[step])), epochs


def read_with_damage(reader, monkeypatch, step):
    """Whatever the memory holds, what is read can be saved, read again and judged."""
    for seed in range(12):
        with monkeypatch.context() as patch:
            patch.setattr(arguments, "Memory", damaged_memory(random.Random(f"{step} {seed}")))
            profile = profiles.profile(reader.read_again())
        diagnose(Decoder().decode("".join(encode(profile)).encode(), "copy"))


@pytest.mark.every_mpi
def test_each_call_gives_its_arguments(mpi, launch, monkeypatch):
    keys = {}
    for step, reader, rank in go_through(launch, mpi, STEPS, LACKS.get(mpi.name, {})):
        if step in STEPS_BY_OBJECT:
            index = rank.threads[0].call.operations[0].communicator
            keys[step] = rank.communicators[index].key
        if step in ("recv", "waitall", "holding", "win_wait", "file_write"):
            read_with_damage(reader, monkeypatch, step)
    assert keys["recv"] == "MPI_COMM_WORLD"
    assert None not in keys.values() and len(set(keys.values())) == len(STEPS_BY_OBJECT)


@pytest.mark.extended
@pytest.mark.parametrize("library", [OPENMPI4, OPENMPI5, MPICH5], ids=str)
def test_ucx_gives_requests_and_unexpected_messages(library, launch, monkeypatch):
    lacks = dict.fromkeys(_ISEND, "peer") if library is MPICH5 else {}
    for step, reader, _ in go_through(launch, library, MESSAGES, lacks, UCX):
        read_with_damage(reader, monkeypatch, step)


@pytest.mark.extended
@pytest.mark.parametrize("library", [OPENMPI4, OPENMPI5], ids=str)
def test_open_mpis_remote_windows_give_their_locks_and_epochs(library, launch, monkeypatch):
    for step, reader, _ in go_through(launch, library, WINDOWS, {}, RDMA):
        read_with_damage(reader, monkeypatch, step)

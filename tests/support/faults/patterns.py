"""Correct communication patterns, as the MPI calls of one step. A seed chooses among variants."""

from dataclasses import dataclass, field

# Which ranks make a call: the condition in C, and the same in Python.
RANKS = {
    "1": lambda rank, size: True,
    "rank == 0": lambda rank, size: rank == 0,
    "rank > 0": lambda rank, size: rank > 0,
    "rank < size - 1": lambda rank, size: rank < size - 1,
}


@dataclass(frozen=True)
class Call:
    """`text` is C, in which {peer}, {root}, {tag} and {comm} stand for `arguments`."""

    text: str
    arguments: dict = field(default_factory=dict)
    ranks: str = "1"
    # Made once for each `worker`.
    per_worker: bool = False
    # False for one that only completes others, and which it is harmless to drop or repeat.
    can_fail: bool = True


@dataclass(frozen=True)
class Pattern:
    step: list
    before: str = ""
    after: str = ""
    # Each runs all the steps, and has its own `thread` number and buffers.
    threads: int = 1


def _call(text, ranks="1", per_worker=False, **arguments):
    return Call(text, arguments, ranks, per_worker)


def _send(function, peer, tag, comm="comm", **options):
    request = ", &requests[open++]" if function.startswith("MPI_I") else ""
    text = f"{function}(out, COUNT, MPI_INT, {{peer}}, {{tag}}, {{comm}}{request})"
    return _call(text, peer=peer, tag=tag, comm=comm, **options)


def _receive(peer, tag, comm="comm", **options):
    text = "MPI_Recv(in, COUNT, MPI_INT, {peer}, {tag}, {comm}, MPI_STATUS_IGNORE)"
    return _call(text, peer=peer, tag=tag, comm=comm, **options)


def _start_receive(peer, tag, comm="comm"):
    text = "MPI_Irecv(in + open * COUNT, COUNT, MPI_INT, {peer}, {tag}, {comm}, &requests[open])"
    return _call(f"{text}, open++", peer=peer, tag=tag, comm=comm)


def _shift(to, source, tag, comm="comm"):
    text = (
        f"MPI_Sendrecv(out, COUNT, MPI_INT, {{peer}}, {{tag}}, in, COUNT, MPI_INT, {source}, {tag},"
        " {comm}, MPI_STATUS_IGNORE)"
    )
    return _call(text, peer=to, tag=tag, comm=comm)


def _sum(comm="comm"):
    return _call("MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, {comm})", comm=comm)


def _barrier(comm="comm"):
    return _call("MPI_Barrier({comm})", comm=comm)


def _broadcast(root, comm="comm"):
    return _call("MPI_Bcast(in, COUNT, MPI_INT, {root}, {comm})", root=root, comm=comm)


_WAIT_ALL = Call("MPI_Waitall(open, requests, MPI_STATUSES_IGNORE), open = 0", can_fail=False)
_WAIT_EACH = Call("while (open) MPI_Wait(&requests[--open], MPI_STATUS_IGNORE)", can_fail=False)
_POLL_ALL = Call(
    "for (int done = 0; !done || (open = 0);)"
    " MPI_Testall(open, requests, &done, MPI_STATUSES_IGNORE)",
    can_fail=False,
)


def _exchange(draw, comm="comm", tags="0"):
    up, down = f"{tags} + 1", f"{tags} + 2"
    if draw.random() < 0.3:
        return [_shift("right", "left", up, comm), _shift("left", "right", down, comm)]
    return [
        _start_receive("left", up, comm),
        _start_receive("right", down, comm),
        _send("MPI_Isend", "right", up, comm),
        _send("MPI_Isend", "left", down, comm),
        draw.choice([_WAIT_ALL, _WAIT_ALL, _WAIT_EACH, _POLL_ALL]),
    ]


def halo(draw):
    exchange = _exchange(draw, tags=draw.choice(["0", "10 * step"]))
    return Pattern(exchange + [_sum()] * draw.randrange(2))


def pipeline(draw):
    tag = draw.choice(["3", "step"])
    send = draw.choice(["MPI_Send", "MPI_Ssend"])
    stage = [
        _receive("left", tag, ranks="rank > 0"),
        _send(send, "right", tag, ranks="rank < size - 1"),
    ]
    return Pattern(stage + [_broadcast("size - 1")] * draw.randrange(2))


def workers(draw):
    source = draw.choice(["worker", "MPI_ANY_SOURCE"])
    calls = [
        _send("MPI_Send", "worker", "1", ranks="rank == 0", per_worker=True),
        _receive("0", "1", ranks="rank > 0"),
        _send("MPI_Send", "0", "2", ranks="rank > 0"),
        _receive(source, "2", ranks="rank == 0", per_worker=True),
    ]
    return Pattern([_broadcast("0")] * draw.randrange(2) + calls)


def communicators(draw):
    reduce = _call(
        "MPI_Reduce(out, in, COUNT, MPI_INT, MPI_MAX, {root}, {comm})", root="0", comm="row"
    )
    gather = _call("MPI_Allgather(out, 1, MPI_INT, in, 1, MPI_INT, {comm})", comm="column")
    start_sum = _call(
        "MPI_Iallreduce(out, in + open, 1, MPI_INT, MPI_SUM, {comm}, &requests[open]), open++",
        comm="column",
    )
    choices = [[_broadcast("0", "row")], [reduce], [gather], [_sum("row")], [start_sum, _WAIT_EACH]]
    calls = [call for choice in draw.sample(choices, 3) for call in choice]
    return Pattern(
        calls + [_barrier()] * draw.randrange(2),
        before="MPI_Comm_split(comm, rank / 3, rank, &row);\n"
        "MPI_Comm_split(comm, rank % 2, -rank, &column);",
    )


def one_sided(draw):
    put = "MPI_Put(out, 1, MPI_INT, {}, rank, 1, MPI_INT, window)"
    fence = _call("MPI_Win_fence(0, window)")
    fenced = [fence, Call(put.format("right"), can_fail=False), fence]
    locked = [
        _call("MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window)"),
        Call(put.format("0") + ", MPI_Win_flush(0, window)", can_fail=False),
        _call("MPI_Win_unlock(0, window)"),
        _barrier(),
    ]
    paired = [
        _call("MPI_Win_post(origin, 0, window)"),
        _call("MPI_Win_start(target, 0, window)"),
        Call(put.format("right"), can_fail=False),
        _call("MPI_Win_complete(window)"),
        _call("MPI_Win_wait(window)"),
    ]
    return Pattern(
        draw.choice([fenced, locked, locked, paired]) + [_sum()] * draw.randrange(2),
        before="int *base;\nMPI_Group all;\n"
        "MPI_Win_allocate(size * sizeof *base, 4, MPI_INFO_NULL, comm, &base, &window);\n"
        "MPI_Comm_group(comm, &all);\n"
        "MPI_Group_incl(all, 1, &left, &origin);\n"
        "MPI_Group_incl(all, 1, &right, &target);",
        after="MPI_Win_free(&window);",
    )


def file_io(draw):
    opening = (
        'MPI_File_open(comm, "field", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file)'
    )
    writes = [
        _call("MPI_File_write_at_all(file, rank * 64, out, 16, MPI_INT, MPI_STATUS_IGNORE)"),
        _call("MPI_File_set_size(file, 4096)"),
    ][: draw.randint(1, 2)]
    ending = draw.choice([[], [_barrier()], [_sum()]])
    if draw.random() < 0.5:
        return Pattern(writes + ending, f"{opening};", "MPI_File_close(&file);")
    return Pattern([_call(opening), *writes, _call("MPI_File_close(&file)"), *ending])


def threads(draw):
    """Two threads that each exchange halos, and at times a third that idles in a receive."""
    comm = "lanes[thread]"
    pattern = _exchange(draw, comm) + [_sum(comm)] * draw.randrange(2)
    before = "MPI_Comm_dup(comm, &lanes[0]);\nMPI_Comm_dup(comm, &lanes[1]);"
    if draw.random() < 0.5:
        return Pattern(pattern, before, threads=2)
    return Pattern(
        pattern,
        f"{before}\npthread_t listener;\npthread_create(&listener, NULL, listen_for_stop, NULL);",
        "MPI_Send(NULL, 0, MPI_INT, right, STOP, MPI_COMM_WORLD);\npthread_join(listener, NULL);",
        threads=2,
    )


PATTERNS = (halo, pipeline, workers, communicators, one_sided, file_io, threads)

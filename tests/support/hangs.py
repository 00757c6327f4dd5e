"""Made-up ranks of a job that hangs, as the flight recorder or a late attach would show them."""

from collections import Counter
from dataclasses import replace
from functools import cache

from mpitrace.profile.inspection import Inspection, Snapshot
from mpitrace.profile.model import Call, FunctionStats, Thread
from mpitrace.profile.operations import WORLD, Channel, Communicator, FlightRecord, Operation
from mpitrace.profile.values import Location
from support.profiles import rank

END = 1000.0
STALL = 10.0


@cache
def line(number):
    return Location("solver", 0x100 + number, "main", "solver.c", number, "user")


def send(peer, tag=7, function="MPI_Send", at=10, on=0, **fields):
    return Operation(function, "send", line(at), communicator=on, peer=peer, tag=tag, **fields)


def receive(peer, tag=7, function="MPI_Recv", at=20, on=0, **fields):
    return Operation(function, "receive", line(at), communicator=on, peer=peer, tag=tag, **fields)


def isend(peer, tag=7, **fields):
    return send(peer, tag, "MPI_Isend", **{"at": 11} | fields)


def irecv(peer, tag=7, **fields):
    return receive(peer, tag, "MPI_Irecv", **{"at": 21} | fields)


def collective(name, at=30, on=0, **fields):
    return Operation(f"MPI_{name}", "collective", line(at), communicator=on, **fields)


def lock(name, target, on, is_exclusive=True, at=40):
    fields = {"communicator": on, "peer": target, "is_exclusive": is_exclusive}
    return Operation(f"MPI_{name}", "lock", line(at), **fields)


def plain(name, at=50):
    return Operation(f"MPI_{name}", "other", line(at))


def world(size):
    return Communicator(key=WORLD, name=WORLD, members=((0, size, 1),))


def part(key, *members, kind="communicator", **fields):
    return Communicator(kind, key, members=tuple((each, 1, 1) for each in members), **fields)


@cache
def snapshots(function, at, **seen):
    """Of a rank that spins in `function`, or else sleeps outside MPI."""
    fields = {"state": "running" if function else "sleeping", "location": at} | seen
    return Inspection(
        tuple(
            Snapshot(
                END - STALL + step,
                function=function,
                outside_mpi=not function,
                cpu_seconds=step * (fields["state"] == "running"),
                fingerprint=step,
                **fields,
            )
            for step in range(10)
        )
    )


def recorded(number, communicators, *calls, awaits=(), holds=(), is_inside=True, **seen):
    """A rank under `run` that has made `calls` and is in the last, which waits for `awaits`."""
    begun, made = Counter(), []
    for index, call in enumerate([*calls[:-1], *awaits, *holds, calls[-1]]):
        sequence = begun[call.communicator] if call.kind == "collective" else None
        begun[call.communicator] += call.kind == "collective"
        made.append(replace(call, sequence=sequence, at=END - STALL - 1 + index / 1000))
    last = made[-1]
    still_open = tuple(made[len(calls) - 1 : -1])
    operations = still_open[: len(awaits)] or ((last,) if last.kind != "other" else ())
    call = Call(last.function, last.location, STALL, operations=operations, has_all_operations=True)
    call = call if is_inside else None

    counted = [each for each in made if each.kind in ("send", "receive", "collective")]
    channels = Counter(replace(each, sequence=None, at=None) for each in counted)
    views = []
    for index, communicator in enumerate(communicators):
        turns = tuple(
            (each.sequence, list(channels).index(replace(each, sequence=None, at=None)))
            for each in counted
            if each.kind == "collective" and each.communicator == index
        )
        count = len(turns)
        views.append(replace(communicator, collectives=count, turns=turns, turns_cover=count))
    lasts = {replace(each, sequence=None, at=None): each.at for each in counted}
    names = Counter(["MPI_Init", *(each.function for each in made)])
    return rank(
        number,
        backend="native",
        mpi_seconds=STALL,
        ended_at=END,
        last_progress_at=END - STALL,
        stalled_seconds=STALL,
        functions={name: FunctionStats(count, 0.0) for name, count in names.items()},
        current_call=call,
        threads=(Thread(1000 + number, call=call, recent=tuple(made)),),
        inspection=snapshots(call and call.function, last.location, **seen),
        communicators=tuple(views),
        flight=FlightRecord(
            open=still_open,
            channels=tuple(Channel(each, count, lasts[each]) for each, count in channels.items()),
            has_all_channels=True,
        ),
    )


def late(whole, **unread):
    """What the frames of its calls give, with no hooks. `unread` are fields that they lack."""

    def read(call):
        fields = {"sequence": None, "at": None, "location": Location()} | unread
        return call and replace(
            call, operations=tuple(replace(e, **fields) for e in call.operations)
        )

    threads = tuple(Thread(each.id, call=read(each.call)) for each in whole.threads)
    views = (replace(e, collectives=None, turns=(), turns_cover=0) for e in whole.communicators)
    return rank(
        whole.rank,
        mpi_seconds=STALL,
        ended_at=END,
        stalled_seconds=STALL,
        current_call=threads[0].call,
        threads=threads,
        inspection=whole.inspection,
        communicators=tuple(views),
    )


def with_listener(whole, operation):
    """With a helper thread that has been in a receive since before the rank's other calls."""
    call = Call(operation.function, operation.location, 99.0, True, (), (operation,), True)
    seen = tuple(replace(each, active_threads=1) for each in whole.inspection.snapshots)
    functions = dict(whole.functions)
    functions["MPI_Init_thread"] = functions.pop("MPI_Init")
    return replace(
        whole,
        functions=functions,
        current_call=call,
        threads=(*whole.threads, Thread(9, call=call, recent=(operation,))),
        inspection=Inspection(seen),
        flight=replace(whole.flight, channels=(*whole.flight.channels, Channel(operation, 1))),
    )

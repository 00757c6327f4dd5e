"""Made-up profiles, for what needs no job or a larger one than can run here."""

import math
import random
from dataclasses import replace

from mpitrace.profile.coverage import Coverage
from mpitrace.profile.model import (
    Call,
    CallSite,
    Checkpoint,
    FunctionStats,
    HotFunction,
    Job,
    Payload,
    Peer,
    Profile,
    Rank,
    Thread,
)
from mpitrace.profile.notes import Note
from mpitrace.profile.values import Location, Stack

AWKWARD_TEXT = '=SUM(A1) "a",\\b\n<script>alert(1)</script>\x1b[2J\x9b[red]\udcff'

_FUNCTIONS = (
    "Allreduce Wait Send Irecv Sendrecv Bcast Barrier Waitall Isend Reduce Allgather Scan Test "
    "File_write_all Gather Alltoall Cart_create Comm_dup Comm_free Recv"
)
_START = 1_800_000_000.0


def rank(number=0, **fields):
    """A rank that spent 2.5 of 10 seconds in MPI, unless `fields` say otherwise.

    `fields` may also be `state`, and those of the coverage.
    """
    defaults = {
        "host": "n01",
        "pid": 1000 + (number or 0),
        "backend": "bpf",
        "observed_seconds": 10.0,
        "mpi_seconds": 2.5,
        "unobserved_seconds": 0.0,
    }
    fields = defaults | fields
    blank = Rank(number, "", 0, "bpf", Coverage.of(fields["backend"]), 0.0, 0.0, 0.0)
    return changed(blank, **fields)


def changed(original, **fields):
    """Like `replace`, keeping the coverage and the ending in step as a backend would."""
    state = fields.pop("state", original.state)
    covered = {name: fields.pop(name) for name in Coverage.__slots__ if name in fields}
    if "peers" in fields:
        covered["has_arguments"] = fields["peers"] is not None
        fields["peers"] = fields["peers"] or ()
    if fields.get("dropped_records"):
        covered["has_gaps"] = True
    usual = Coverage.of(fields["backend"]) if "backend" in fields else original.coverage
    fields["coverage"] = replace(fields.get("coverage", usual), **covered)
    result = replace(original, **fields)
    return result if "ending" in fields else result.in_state(state)


def job(*ranks, launch="4812.0", **fields):
    defaults = {"job_id": launch.partition(".")[0], "size": len(ranks)}
    return Job(launch=launch, ranks=ranks, **defaults | fields)


def profile(*ranks, **job_fields):
    return Profile((job(*ranks, **job_fields),))


def contains(whole, part):
    """Whether JSON `whole` has everything that `part` has."""
    if isinstance(part, dict):
        return all(key in whole and contains(whole[key], part[key]) for key in part)
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return whole == part


def payload(calls_by_size, unsized=0):
    """What the calls of {bytes: calls} sent."""
    histogram = {}
    for size, calls in sorted(calls_by_size.items()):
        histogram[size.bit_length()] = histogram.get(size.bit_length(), 0) + calls
    sent = sum(size * calls for size, calls in calls_by_size.items())
    return Payload(sent, 0, sum(calls_by_size.values()), unsized, tuple(histogram.items()))


def with_messages(plain, size):
    """A realistic rank on a square grid: it sends halos to four neighbours, and sums to rank 0."""
    sizes = {"Send": 96_000, "Isend": 40, "Allreduce": 8, "Bcast": 1000, "File_write_all": 5 << 20}
    functions = dict(plain.functions)
    for name, nbytes in sizes.items():
        if stats := functions.get(f"MPI_{name}"):
            half = stats.calls // 2
            parts = {nbytes: half}, {3 * nbytes: half}
            sites = (
                replace(site, payload=payload(part))
                for site, part in zip(stats.sites, parts, strict=True)
            )
            whole = payload(parts[0] | parts[1])
            functions[f"MPI_{name}"] = replace(stats, sites=tuple(sites), payload=whole, errors=0)
    side = math.isqrt(size)
    halos = {(plain.rank + step) % size for step in (-side, -1, 1, side)} - {plain.rank}
    peers = {0: Peer(0, 1000, 80_000)} | {to: Peer(to, 2500, 480_000_000) for to in halos}
    return changed(plain, functions=functions, peers=tuple(peers.values()))


def talking_profile(size, **options):
    ranks = (with_messages(realistic_rank(number, **options), size) for number in range(size))
    return profile(*ranks)


def awkward_profile():
    """Has AWKWARD_TEXT wherever a traced process chooses the text."""
    text = AWKWARD_TEXT
    where = Location(text, 16, text, text, 3)
    data = payload({8: 3})
    site = CallSite(where, 3, 1.0, payload=data)
    stats = FunctionStats(3, 1.0, histogram=((20, 3),), sites=(site,), payload=data, errors=1)
    fields = {
        **dict.fromkeys(("host", "user", "command", "mpi"), text),
        "functions": {text: stats},
        "current_call": Call(text, where, 2.0),
        "hot_functions": (HotFunction(where, 1.0),),
        "notes": (Note("other", sentence=text),),
        "threads": (Thread(1, True, Call(text, where, 2.0), Stack([where])),),
        "peers": (Peer(0, 2, 16), Peer(1, 1, 8, communicator=text)),
        **dict.fromkeys(("unhooked", "undecoded", "patterns"), (text,)),
    }
    return profile(rank(None, **fields), rank(1, state="died", **fields), job_id=text, launch=text)


def realistic_profile(size, **options):
    return profile(*(realistic_rank(number, **options) for number in range(size)), size=size)


def realistic_rank(number, functions=20, checkpoints=60, seconds=60.0):
    """As a stencil code's: two call sites and five buckets a function, and one slow rank in 97."""
    chance = random.Random(number)
    share = 0.05 if number % 97 == 1 else chance.uniform(0.35, 0.5)
    names = [*_FUNCTIONS.split(), *(f"Extra_{index}" for index in range(functions))][:functions]
    weights = [0.6**index for index in range(functions)]
    stats = {
        f"MPI_{name}": _function(index, seconds * share * weights[index] / sum(weights), chance)
        for index, name in enumerate(names)
    }
    steps = [(step + 1) / checkpoints for step in range(checkpoints)]
    history = [
        Checkpoint(
            _START + seconds * step,
            seconds * step,
            seconds * share * (step + 0.03 * math.sin(4 * math.pi * step)),
        )
        for step in steps
    ]
    hot = [
        HotFunction(Location("solver", 4096 * k, f"Grid::stage_{k}"), seconds * (1 - share) / 2**k)
        for k in range(1, 11)
    ]
    return rank(
        number,
        host=f"n{number // 128:04}",
        observed_seconds=seconds,
        mpi_seconds=seconds * share,
        functions=stats,
        user="u1000",
        command="solver",
        mpi="Open MPI 4.1.4",
        started_at=_START,
        ended_at=_START + seconds,
        current_call=Call("MPI_Allreduce", _location(0), 0.002),
        last_call=Call("MPI_Wait", _location(2)),
        last_progress_at=_START + seconds,
        stalled_seconds=0.0,
        overhead_seconds=seconds * 0.004,
        hot_functions=tuple(hot),
        history=tuple(history),
    )


def _location(index):
    return Location(
        "solver", 0x1200 + 64 * index, f"Grid::step_{index}", "src/grid.cpp", 40 + index
    )


def _function(index, seconds, chance):
    calls = 10 * chance.randrange(100, 2000)
    mean = seconds / calls
    middle = max(int(math.log2(mean * 1e9)), 2)
    histogram = tuple((middle + at, calls * n // 10) for at, n in enumerate((1, 2, 4, 2, 1), -2))
    extremes = {"min_seconds": round(mean / 4, 9), "max_seconds": round(mean * 4, 9)}
    sites = tuple(
        CallSite(_location(2 * index + at), calls // 2, round(seconds * part, 9), **extremes)
        for at, part in enumerate((0.75, 0.25))
    )
    seconds = round(seconds, 9)
    return FunctionStats(
        calls, seconds, timed_seconds=seconds, histogram=histogram, sites=sites, **extremes
    )

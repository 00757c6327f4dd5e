"""Made-up ranks that call synchronising collectives, sampled as the recorder does it."""

from typing import NamedTuple

import numpy as np

from mpitrace.profile.collectives import CollectiveSample, Counts, SampledCalls, draws
from mpitrace.profile.model import CallSite, FunctionStats
from mpitrace.profile.operations import WORLD, Communicator, Origin
from mpitrace.profile.values import Location
from support.profiles import rank

KEPT = 511


class Loop(NamedTuple):
    """The calls from one line, on a communicator of their own."""

    function: str
    line: int
    members: tuple
    # A row for each member, and a column for each call.
    seconds: np.ndarray
    # Of the split of MPI_COMM_WORLD that made the communicator. None for the world itself.
    ordinal: int | None = None


def loop(function, line, work, transfer, members=None, ordinal=None):
    """`work` is what each member does before each call."""
    members = tuple(range(len(work)) if members is None else members)
    return Loop(function, line, members, work.max(axis=0) - work + transfer, ordinal)


def ranks_in(loops, size, seconds, **fields):
    """Finalized, after `seconds`."""
    return [_rank(number, loops, size, seconds, fields) for number in range(size)]


def _rank(number, loops, size, seconds, fields):
    own = [each for each in loops if number in each.members]
    durations = [each.seconds[each.members.index(number)] for each in own]
    priorities = [each / draws(np.arange(len(each), dtype=np.uint64)) for each in durations]
    ordered = np.sort(np.concatenate(priorities))
    threshold = float(ordered[-KEPT - 1]) if len(ordered) > KEPT else 0.0
    in_world = sum(each.seconds.shape[1] for each in own if each.ordinal is None)
    views = [
        Communicator(key=WORLD, members=((0, size, 1),), collectives=in_world, children_cover=9)
    ]
    sites, functions = [], {}
    for each, spent, priority in zip(own, durations, priorities, strict=True):
        if each.ordinal is not None:
            origin = Origin(parent=0, ordinal=each.ordinal, colour=each.members[0], order=0)
            views.append(
                Communicator(made_by="MPI_Comm_split", origin=origin, collectives=len(spent))
            )
        kept = np.flatnonzero(priority > threshold)
        where = Location("solver", each.line, "step", "solver.c", each.line, "user")
        columns = kept.tolist(), (spent[kept] * 1e9).round().astype(int).tolist()
        index = 0 if each.ordinal is None else len(views) - 1
        sites.append(SampledCalls(each.function, where, index, *map(Counts.of, columns)))
        site = CallSite(where, len(spent), float(spent.sum()), float(spent.min()))
        functions[each.function] = FunctionStats(site.calls, site.seconds, sites=(site,))
    return rank(
        number,
        backend="native",
        state="finalized",
        observed_seconds=seconds,
        mpi_seconds=sum(each.seconds for each in functions.values()),
        functions=functions,
        communicators=tuple(views),
        collective_sample=CollectiveSample(threshold, tuple(sites)),
        **fields,
    )

"""Reads the flight records of a job that is still running."""

import psutil

from mpitrace.capture.recorder.folder import load_with_tables
from support.processes import wait_until


def table_of(pid):
    paths = (each.path for each in psutil.Process(pid).memory_maps())
    return next(path for path in paths if path.startswith("/dev/shm/mpitrace."))


def _latest(rank):
    calls = [rank.last_call, *(thread.call for thread in rank.threads)]
    return {call.function for call in calls if call}


def once_in(pids, *functions):
    """The ranks, once they stand still and the first few have last called these functions."""
    tables = list(map(table_of, pids))

    def read():
        ranks = sorted((r for _, r in load_with_tables(tables).each_rank()), key=lambda r: r.rank)
        pairs = zip(ranks, functions, strict=False)
        has_arrived = all(_latest(rank) & set(wanted.split()) for rank, wanted in pairs)
        return has_arrived and all(rank.flight for rank in ranks) and ranks

    return wait_until(read, "the ranks' last calls")


def brief(rank, operation):
    """(function, the communicator's name, peer or root, tag)"""
    on = operation.communicator
    name = None if on is None else rank.communicators[on].name
    peer = operation.peer if operation.root is None else operation.root
    return operation.function, name, peer, operation.tag


def briefs(rank, operations):
    return [brief(rank, each) for each in operations]


def named(rank, name):
    [found] = [each for each in rank.communicators if each.name == name]
    return found

"""What lies where in the builds of MPICH's family whose devices are known.

A build is told by the size of its requests, and each field is checked as far as it can be. Of any
other build, only what never changes is read: communicators, and a request's kind and completion.
"""

from typing import NamedTuple

from mpitrace.target.objects.mpich_layout import REQUEST, Layout


class Queued(NamedTuple):
    """The part of a request for a message that MPICH matches itself, as in shared memory."""

    # An int that is 1 if the request has this part.
    marker_at: int
    count_at: int
    datatype_at: int
    # Of a receive: the source, which the tag follows, and the context.
    source_at: int
    context_at: int
    flags_at: int | None = None


class Build(NamedTuple):
    # Of a request: the kind of a collective one, and its communicator.
    collective: int
    communicator_at: int
    # Of a persistent request: the one that is under way, and the peer, which the tag follows.
    started_at: int
    peer_at: int
    queued: Queued | None
    ucx_at: int | None
    # Of a window: its MPIDIG_win_sync_t, and its table of targets.
    epochs_at: int
    targets_at: int
    # Before MPICH 5, the size of an entry in a group's table.
    member_bytes: int | None = None


_BUILDS = {
    # MPICH 4.0 on UCX alone.
    272: Build(10, 40, 72, 200, None, 176, 320, 464, member_bytes=16),
    # MPICH 5.0, and with the standard ABI.
    520: Build(11, 32, 64, 280, Queued(248, 480, 488, 48, 496), 256, 320, 472),
    528: Build(11, 32, 72, 288, Queued(256, 488, 496, 40, 504), 264, 320, 472),
    # Intel MPI 2021.
    960: Build(11, 40, 72, 200, Queued(136, 416, 436, 424, 432, 640), None, 312, 480, 8),
}


def build_of(layout: Layout) -> Build | None:
    pool = layout.pools.get(REQUEST)
    return _BUILDS.get(pool.object_bytes) if pool else None

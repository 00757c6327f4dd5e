"""One look at the stacks of a running job, with no probe and no sampling."""

import contextlib
from dataclasses import replace

from mpitrace.capture.backend import blank_rank
from mpitrace.capture.inspection.inspector import Inspector
from mpitrace.capture.session import jobs_of
from mpitrace.output.streams import tell
from mpitrace.profile.model import Profile
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.target.finder import Finder, Target


def look_at(target: Target, may_be_empty: bool = False) -> Profile:
    """The ranks have threads, and no figures."""
    finder = Finder(target)
    finder.complain = tell
    processes = finder.poll()
    if not processes and not may_be_empty:
        raise finder.nothing_found()
    members = ((p.identity, replace(blank_rank(p, "sample"), mpi_seconds=None)) for p in processes)
    with (
        contextlib.closing(Symbolizer()) as symbolizer,
        contextlib.closing(Inspector(symbolizer)) as inspector,
    ):
        inspector.look(processes, Profile(()))
        return inspector.annotated(Profile(jobs_of(members)), processes)

"""Looks at a node's stalled ranks as `diagnose` would, and saves what their tables cannot hold."""

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path

from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.inspection.inspector import Inspector
from mpitrace.capture.processes import Processes
from mpitrace.capture.session import Session
from mpitrace.monitor.watch import watch
from mpitrace.output.file import save
from mpitrace.target.finder import Finder, Target

_ROUNDS, _ROUND_SECONDS = 10, 0.2
# The job may be killed at any moment, so a first file is saved after these.
_FIRST_ROUNDS = 3
_SEARCH_SECONDS = 5.0


def save_evidence(pids: Sequence[int], path: Path) -> None:
    # The ranks have the recorder, so no probe is ever set.
    options = CaptureOptions(live_sites=False)
    source = Processes(Finder(Target(tuple(pids))), options, ["native"], lambda _: None)
    with (
        Session(source) as session,
        contextlib.closing(Inspector(source.symbolizer, samples_hot_code=False)) as inspector,
    ):
        watch(session, [], lambda: len(session.live_ranks) >= len(pids), _SEARCH_SECONDS)
        for taken in range(1, _ROUNDS + 1):
            next_at = time.monotonic() + _ROUND_SECONDS
            inspector.look(session.live_ranks, session.profile())
            inspector.finish_round()
            if taken == _ROUNDS or (taken == _FIRST_ROUNDS and not path.exists()):
                profile = inspector.annotated(session.final_profile(), session.live_ranks)
                # Once the job is being killed, what its ranks do is no evidence of the standstill.
                if any(rank.state == "died" for _, rank in profile.each_rank()):
                    return
                save(profile, path, new_mode=0o600)
            if taken < _ROUNDS:
                time.sleep(max(next_at - time.monotonic(), 0))

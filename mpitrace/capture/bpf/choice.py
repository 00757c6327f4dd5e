"""Chooses how to put probes on a process, by what the kernel offers."""

import contextlib
from collections.abc import Mapping

from mpitrace.capture.bpf import features
from mpitrace.capture.bpf.attacher import Attacher
from mpitrace.capture.bpf.multi import MultiAttacher
from mpitrace.capture.bpf.watchdog import Watchdog
from mpitrace.errors import BackendUnavailableError


def open_attacher(expected_ranks: int, switches: Mapping[str, int] = {}) -> Attacher:
    """Goes by what the kernel does, since distributions backport features to old versions.

    `switches` are macros that turn on optional parts of the BPF programs.
    """
    with contextlib.ExitStack() as undo:
        watchdog = undo.enter_context(contextlib.closing(Watchdog()))
        if features.has_uprobe_multi():
            attacher: Attacher = MultiAttacher(expected_ranks, switches, watchdog)
        else:
            from mpitrace.capture.bpf.classic import ClassicAttacher
            from mpitrace.capture.bpf.tracefs import Tracefs

            try:
                tracefs = undo.enter_context(contextlib.closing(Tracefs(watchdog.pid)))
                tracefs.sweep()
                attacher = ClassicAttacher(expected_ranks, switches, watchdog, tracefs)
            except OSError as error:
                raise BackendUnavailableError(
                    f"probes on this kernel need tracefs, which cannot be used ({error.strerror}).",
                    "Run as root (in a container, add --privileged),",
                    or_launch=True,
                ) from None
        undo.pop_all()
        return attacher

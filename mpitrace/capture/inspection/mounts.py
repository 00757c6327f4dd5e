"""The mount whose server or device a thread waits for. Nothing here touches that mount."""

import contextlib
import os
import re
import struct

from mpitrace.capture.inspection.blocking import (
    awaited_descriptors,
    awaited_path,
    descriptor_target,
)
from mpitrace.profile.inspection import Mount
from mpitrace.stacks.reader import ThreadStack
from mpitrace.target import procfs

# Waits for a file server that Linux shows as ordinary sleep.
_ON_SERVER = re.compile(r"request_wait_answer|fuse|rpc_wait|nfs|ptlrpc|cl_sync|ceph|p9_client|cxi")


def awaited_mount(pid: int, thread: ThreadStack) -> Mount | None:
    if not (call := thread.syscall):
        return None
    with contextlib.suppress(OSError, OverflowError, ValueError, struct.error):
        kernel_function = procfs.read_text(pid, f"task/{thread.tid}/wchan")
        if thread.state != "D" and not _ON_SERVER.search(kernel_function):
            return None
        descriptors = awaited_descriptors(pid, call)
        path = descriptor_target(pid, descriptors[0]) if descriptors else awaited_path(pid, call)
        if path and path.startswith("/"):
            return mount_at(os.path.normpath(path), procfs.read_text(pid, "mountinfo"))
    return None


def mount_at(path: str, mountinfo: str) -> Mount | None:
    """The innermost that holds `path`. Of two in one place, the later hides the earlier."""
    found = None
    for line in mountinfo.split("\n"):
        place, _, system = (part.split(" ") for part in line.partition(" - "))
        if len(place) < 5 or len(system) < 2:
            continue
        mount = Mount(*map(_unescaped, (place[4], *system[:2])))
        is_inside = f"{path}/".startswith(mount.path.rstrip("/") + "/")
        if is_inside and len(mount.path) >= len(found.path if found else ""):
            found = mount
    return found


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)

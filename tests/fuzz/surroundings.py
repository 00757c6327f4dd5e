"""Seeds for surroundings.c, and the target for the record that it leaves in a table."""

import re
import tempfile
from pathlib import Path

from mpitrace.analysis.diagnose import diagnose
from mpitrace.capture.surroundings.record import SURROUNDINGS, RecordDecoder
from mpitrace.output.encoding import encode
from mpitrace.output.verdict import verdict_json
from mpitrace.profile.decoding import Decoder
from support.proc_tree import ProcTree, WatchedNode
from support.profiles import profile, rank

_NAMES = re.findall(r'"((?:proc|sys)/[^"]+)",', Path(__file__).with_suffix(".c").read_text())


def _busy_node(tree, second):
    """Everything is wrong with it."""
    threads = {100: (1 + second / 4, second / 2), 101: (second / 4, second / 2)}
    tree.process(100, threads, cgroup="/job_7", kernel=second / 2, io=(0, second << 20))
    tree.process(200, cgroup="/job_8", user=second / 2)
    tree.descriptor(100, 3, "/data", second << 20)
    tree.quota("job_7", 0.5, 10 * second, second / 4)
    tree.memory("job_7", 1 << 30, second << 27, hits=second, stall_seconds=second / 4)
    tree.cpuset("job_7", "0-1,3")


def file_seeds():
    seeds = []
    for version in (1, 2):
        with tempfile.TemporaryDirectory() as root:
            tree, texts = ProcTree(Path(root), version), []
            for second in range(3):
                _busy_node(tree, second)
                paths = (Path(root, name) for name in _NAMES)
                texts += [path.read_bytes() if path.exists() else b"" for path in paths]
            seeds.append(b"\f".join(texts))
    return seeds


def record(data):
    """Whatever a rank writes there can be judged, worded, saved and read again."""
    seen = RecordDecoder().decode(data[: SURROUNDINGS.itemsize].ljust(SURROUNDINGS.itemsize, b"\0"))
    job = profile(rank(0, surroundings=seen, mpi_seconds=0.0), rank(1, mpi_seconds=8.0))
    verdict_json(diagnose(job))
    assert Decoder().decode("".join(encode(job)).encode(), "copy") == job


def record_seeds():
    with tempfile.TemporaryDirectory() as root:
        node = WatchedNode(Path(root))
        for second in range(8):
            _busy_node(node, second)
            node.after(1) if second else node.watch()
        data = node.reader.record_of(100)
        node.reader.close()
    return [data]

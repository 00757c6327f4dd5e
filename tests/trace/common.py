"""Reads both forms of a trace."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from support.paths import ROOT
from support.programs import build

SCENES = Path(__file__).with_name("programs") / "scenes.c"
CONFORMANCE = ROOT / "tests/conformance/programs"
LIFE_CYCLE = {"MPI_Init", "MPI_Init_thread", "MPI_Finalize"}

_LINE = re.compile(
    r"^(\d\d:\d\d:\d\d\.\d{6}) +(\S+) +(\d+|\?) +(\d+\.\d{3}|\?) +(\S+)  (MPI\w+) +(.*)$", re.M
)


class Line(NamedTuple):
    entered: str
    rank: str
    thread: str
    microseconds: str
    result: str
    function: str
    site: str


def lines(text):
    return [Line(*fields) for fields in _LINE.findall(text)]


class Timeline:
    def __init__(self, path):
        self.whole = json.loads(Path(path).read_bytes().decode("ascii"))
        self.about = self.whole["otherData"]
        self.events = [event for event in self.whole["traceEvents"] if event["ph"] != "M"]
        self._tracks = {rank["rank"]: rank["track"] for rank in self.about["ranks"]}

    def calls(self, rank, name=None):
        own = [event for event in self.events if event["pid"] == self._tracks[rank]]
        return [e for e in own if e["name"] == name or (not name and e["name"] not in LIFE_CYCLE)]

    def counts(self, rank):
        return Counter(event["name"] for event in self.calls(rank))

    def track_names(self):
        events = self.whole["traceEvents"]
        return sorted(event["args"]["name"] for event in events if event["name"] == "process_name")


def scenes(mpi):
    return build(mpi, SCENES)


def site_of(mark, function):
    """The place of the line of scenes.c that has the comment `line: MARK`."""
    [number] = [
        n for n, line in enumerate(SCENES.read_text().splitlines(), 1) if f"line: {mark}" in line
    ]
    return f"{function} (scenes.c:{number})"


def by_pid(job, name):
    """What each rank told, in rank order."""
    return [job.told(name)[pid] for pid in job.rank_pids]

"""Tables that an earlier or a later release wrote, and directories that lie."""

import fcntl
import json
import lzma
import os
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from mpitrace.bundle import bundle_root
from mpitrace.capture.recorder.folder import load_with_tables
from mpitrace.capture.recorder.saved import find_tables
from mpitrace.capture.recorder.table import LAYOUT
from mpitrace.errors import ProfileError
from mpitrace.output.encoding import encode
from support import tables
from support.product import counts, ranks_of
from support.tables import PEERS, SITES, WAITS, sections_of, with_entry, with_sections

# The first release wrote both, for rank 1 of 2 under --messages. It made 31 barriers, sent 7 ints
# 13 times, and then waited for tag 5 from rank 0. One is its table in /dev/shm at that point, and
# the other is what it saved when a signal handler called exit().
[LIVE] = Path(__file__).with_name("version_1_live").iterdir()
[SAVED] = Path(__file__).with_name("version_1_in_flight").iterdir()
VERSION_2 = with_sections(SAVED.read_bytes(), sections_of(SAVED.read_bytes()))


@pytest.fixture
def read(workdir):
    """read(a table's bytes) -> its rank, as JSON"""

    def read(data):
        (workdir / SAVED.name).write_bytes(data)
        [rank] = ranks_of(json.loads("".join(encode(load_with_tables([workdir / SAVED.name])))))
        return rank

    return read


def check_figures(rank):
    assert (rank["rank"], rank["host"], rank["command"]) == (1, "node01", "solver")
    assert counts(rank) == {"MPI_Barrier": 31, "MPI_Send": 13, "MPI_Recv": 1}
    barrier, send = rank["functions"]["MPI_Barrier"], rank["functions"]["MPI_Send"]
    assert barrier["seconds"] == pytest.approx(0.11923807)
    assert barrier["histogram"] == [[9, 15], [13, 2], [22, 10], [23, 4]]
    assert (send["bytes_sent"], send["payload"]["histogram"]) == (13 * 28, [[5, 13]])
    peers = [(peer["rank"], peer["messages"], peer["sent_bytes"]) for peer in rank["peers"]]
    assert peers == [(0, 13, 13 * 28)]
    call = rank["current_call"]
    assert (call["function"], call["location"]["module"]) == ("MPI_Recv", "solver")
    assert call["waits_for"] == [{"direction": "receive", "peer": 0, "tag": 5}]


def test_a_saved_table_of_version_1_opens_whole(mpitrace):
    [rank] = ranks_of(mpitrace("report", SAVED.parent, "--format", "json").json())
    check_figures(rank)
    assert rank["state"] == "died"
    assert rank["current_call"]["seconds"] == pytest.approx(1.116504488)


def test_a_live_table_of_version_1_opens_whole(mpitrace, workdir):
    with (workdir / LIVE.stem).open("wb") as table:
        table.write(lzma.decompress(LIVE.read_bytes()))
        table.flush()
        fcntl.flock(table, fcntl.LOCK_EX)
        [rank] = ranks_of(mpitrace("report", table.name, "--format", "json").json())
    check_figures(rank)
    assert rank["state"] == "running"


def test_the_recorder_lists_only_the_sections_that_it_fills(record, stand_in, workdir):
    record(stand_in("references.c"))
    [table] = workdir.glob("*.table")
    sections = sections_of(table.read_bytes())
    sizes = {kind: rows.shape[1] for kind, rows in sections.items()}
    flight = {8: 13376, 9: 96, 10: 96, 11: 1640, 12: 40}
    stacks = {16: 24, 17: 1024, 18: 384, 19: 16, 20: 24, 21: 32}
    assert sizes == {
        1: 96,
        2: 1024,
        3: 256,
        4: 384,
        **flight,
        **stacks,
        22: 9856,
        23: 704,
        24: 96,
        28: 6240,
        31: 64,
        32: 32,
        34: 4040,
        35: 40,
        36: 32,
    }
    assert table.stat().st_size == tables.HEAD_BYTES + sum(rows.size for rows in sections.values())


def test_unknown_sections_are_skipped_and_longer_elements_cut_off(read):
    later = tables.from_a_later_release(VERSION_2)
    # What a reader does not know, it does not judge.
    unreadable = with_entry(later, 1000, element_size=3, offset=2**63, count=2**63)
    assert read(later) == read(unreadable) == read(VERSION_2) == read(SAVED.read_bytes())


def test_shorter_elements_are_padded_with_zeros(read):
    sections = sections_of(VERSION_2)
    for kind, size in {tables.FUNCTIONS: 16, tables.THREADS: 48, SITES: 320, PEERS: 32}.items():
        sections[kind] = sections[kind][:, :size]
    assert read(with_sections(VERSION_2, sections)) == read(VERSION_2)


@pytest.mark.parametrize(
    ("kind", "members", "cause"),
    [
        (SITES, {"element_size": 0}, "is damaged"),
        (SITES, {"element_size": 385}, "is damaged"),
        (SITES, {"element_size": 2**32 - 8, "count": 0}, "is damaged"),
        (SITES, {"kind": 0}, "is damaged"),
        (WAITS, {"kind": 0}, "is damaged"),
        (PEERS, {"kind": SITES}, "is damaged"),
        (SITES, {"count": LAYOUT.constants["MPITRACE_MAX_SITES"] + 1}, "claims more sites"),
        (SITES, {"element_size": 1 << 20, "count": 65}, "claims more sites"),
        (PEERS, {"offset": 2**64 - 8}, "claims more peers"),
        (PEERS, {"offset": 1 << 30}, "is cut short"),
    ],
    ids=str,
)
def test_a_directory_that_lies_is_refused(kind, members, cause, read):
    with pytest.raises(ProfileError, match=cause):
        read(with_entry(VERSION_2, kind, **members))


def through_the_saver(workdir, *contents):
    """Hands the saver tables whose ranks have died. Returns the tables in its file, by id."""
    address = str(workdir / "socket")
    with socket.socket(type=socket.SOCK_SEQPACKET, family=socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        listener.setblocking(False)
        for number, data in enumerate(contents):
            with (
                open(os.memfd_create("table"), "wb") as table,
                socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as rank,
            ):
                table.write(data[:16] + struct.pack("Q", number) + data[24:])
                table.flush()
                rank.connect(address)
                socket.send_fds(rank, [struct.pack("QQ", number, 0)], [table.fileno()])
        saver = [bundle_root() / "libexec/mpitrace-saver", str(listener.fileno())]
        command = [*saver, workdir, "job", "mpitrace.node"]
        subprocess.run(command, pass_fds=[listener.fileno()], check=True, timeout=30)
    copies = {}
    for number, table in find_tables([workdir / "mpitrace.node.tables"]).tables.items():
        with open(table.open(), "rb") as file:
            file.seek(0)
            copies[number] = file.read()
    return copies


def test_the_saver_keeps_every_section_and_leaves_out_only_damaged_tables(workdir, read):
    later = tables.from_a_later_release(VERSION_2)
    lies = [{"element_size": 0}, {"element_size": 12}, {"count": 2**61}, {"offset": 2**63}]
    damaged = [with_entry(later, 1000, **members) for members in lies]
    copies = through_the_saver(workdir, lzma.decompress(LIVE.read_bytes()), later, *damaged)
    assert copies.keys() == {0, 1}
    check_figures(read(copies[0]))
    kept, given = (
        {kind: rows.tolist() for kind, rows in sections_of(data).items()}
        for data in (copies[1], later)
    )
    assert kept == given

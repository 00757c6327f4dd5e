"""What `--messages` and counted errors add to the text report, CSV, comparisons and live view."""

import csv
import io
import json
import re

import pytest
from rich.cells import cell_len

from mpitrace.analysis.comparison import compare
from mpitrace.analysis.traffic import has_bandwidth
from mpitrace.output.comparison import comparison_json, comparison_text
from mpitrace.output.interval import measure
from mpitrace.output.live import LiveView
from mpitrace.output.screen import frame
from mpitrace.output.spreadsheet import write_csv
from mpitrace.output.text import report
from mpitrace.output.wording import size
from mpitrace.profile.model import Call, CallSite, FunctionStats, Payload, Peer, Transfer
from mpitrace.profile.values import Location
from support.profiles import payload, profile, rank, realistic_profile, talking_profile

HALO = Location("solver", 0x10, "exchange", "/src/halo.c", 88)
MIB = 1 << 20


def mover(number, data, seconds=2.0, name="MPI_Send", peers=(), errors=0, exact=True, **fields):
    calls = data.sized_calls + data.unsized_calls
    site = CallSite(HALO, calls, seconds, payload=data)
    stats = FunctionStats(calls, seconds, exact, sites=(site,), payload=data, errors=errors)
    return rank(number, functions={name: stats}, peers=peers, **fields)


def text_of(lines):
    return re.sub("\x1b\\[.m", "", "\n".join(lines))


def shown(*ranks, width=120, **fields):
    return text_of(report(profile(*ranks, **fields), width))


def table(text, title):
    """The cells of the table whose heading starts with `title`, heading first."""
    [block] = [each for each in text.split("\n\n") if each.lstrip().startswith(title)]
    return [re.split(r"  +", line.strip()) for line in block.splitlines()]


def fact(text, heading):
    return re.search(rf"^{heading}  +(.*)", text, re.MULTILINE)[1]


@pytest.mark.parametrize(
    ("nbytes", "text"),
    [
        (0, "0 B"),
        (1023, "1,023 B"),
        (1024, "1.00 KiB"),
        (MIB - 1, "1.00 MiB"),
        (5 << 40, "5.00 TiB"),
    ],
)
def test_sizes_are_binary(nbytes, text):
    assert size(nbytes) == text


def test_only_a_call_that_waits_for_its_data_has_a_bandwidth():
    waiting = "Send Ssend_c Sendrecv Allreduce Gather File_write_all File_read_at"
    early = "Isend Start Put Rget Iallreduce File_iwrite File_write_all_begin Send_init_c"
    names = f"{waiting} {early}".split()
    assert [name for name in names if has_bandwidth(f"MPI_{name}")] == waiting.split()


def test_bytes_sizes_and_bandwidth_by_function_and_site():
    text = shown(mover(0, payload({63: 1, 64: 1, MIB: 2})), mover(1, payload({4 * MIB: 4})))
    figures = ["18.0 MiB", "2.25 MiB", "4.50 MiB/s", "12%", "12%", "-", "-", "25%", "50%"]
    assert table(text, "Data by function")[1] == ["MPI_Send", *figures]
    assert table(text, "Data by call site")[1] == ["exchange (halo.c:88)", "MPI_Send", *figures]
    assert fact(text, "Data") == "18.0 MiB sent, 922 KiB/s a rank"
    assert "~" not in text and "Errors" not in text


def test_a_profile_without_messages_says_nothing_of_them():
    assert not re.search("Data|Bytes|Bandwidth", text_of(report(realistic_profile(2), 120)))


def test_unknown_sizes_have_their_share_and_are_never_zero():
    text = shown(mover(0, payload({1024: 3}, unsized=1)))
    row = table(text, "Data by function")[1]
    assert (row[1], row[3], row[-1]) == ("≥3.00 KiB", "?", "25.0%")
    assert fact(text, "Data").endswith("the size of 1 call (25.0%) is unknown")
    text = shown(mover(0, payload({}, unsized=5)))
    assert table(text, "Data by function")[1] == ["MPI_Send", *"?" * 9, "100.0%"]
    assert fact(text, "Data").startswith("unknown")


def test_a_rank_that_ran_without_messages_adds_calls_of_unknown_size():
    plain = rank(1, functions={"MPI_Send": FunctionStats(3, 1.0)})
    row = table(shown(mover(0, payload({8: 1})), plain), "Data by function")[1]
    assert (row[1], row[-1]) == ("≥8 B", "75.0%")


def test_a_function_that_was_sampled_has_lower_bounds_and_no_bandwidth():
    text = shown(mover(0, payload({8: 5}), peers=(Peer(1, 5, 40),), exact=False), size=2)
    assert table(text, "Data by function")[1][1:4] == ["≥40 B", "~8 B", "?"]
    assert table(text, "Bytes from")[1] == ["0", "-", "≥40 B"]


def test_errors_are_named_by_function():
    ranks = mover(0, payload({8: 5}), errors=2), mover(1, Payload(), name="MPI_Get", errors=3)
    assert fact(shown(*ranks), "Errors") == "5 calls returned an error: MPI_Get 3, MPI_Send 2"
    unchecked = mover(2, payload({8: 5}), errors=None)
    assert fact(shown(*ranks, unchecked), "Errors").startswith("at least 5 calls")


@pytest.mark.parametrize(("stood_still", "is_shown"), [(9.0, True), (0.001, False)])
def test_a_job_that_was_killed_in_a_deadlock_shows_the_cycle(stood_still, is_shown):
    def killed(number):
        call = Call("MPI_Recv", HALO, stood_still, waits_for=(Transfer("receive", 1 - number, 7),))
        times = {"ended_at": 100.0, "last_progress_at": 100.0 - stood_still}
        return rank(number, state="died", current_call=call, peers=(), **times)

    text = shown(killed(0), killed(1))
    assert ("Deadlock  ranks 0-1 wait for each other in a cycle, 0 -> 1 -> 0" in text) == is_shown
    assert ("rank 1 in MPI_Recv: receive from rank 0, tag 7" in text) == is_shown


def test_a_small_matrix_has_figures_and_keeps_other_communicators_apart():
    text = shown(
        rank(0, peers=(Peer(1, 3, 3072), Peer(1, 5, 50, communicator="0x84000002"))),
        rank(1, peers=(Peer(0, 1, 8),), unplaced_messages=7),
    )
    assert table(text, "Bytes from") == [
        ["Bytes from", "to 0", "to 1"],
        ["0", "-", "3.00 KiB"],
        ["1", "8 B", "-"],
        ["In all, 3.01 KiB in 4 messages between 2 pairs of ranks."],
    ]
    assert table(text, "Outside the matrix")[1] == ["0 to rank 1 of 0x84000002", "50 B", "5"]
    assert "leaves out 50 B in 5 messages" in text and "destination of 7 messages" in text


def test_a_matrix_of_unknown_sizes_counts_messages():
    text = shown(rank(0, peers=(Peer(1, 31, 0, 31),)), rank(1, peers=(Peer(0, 1, 8),)))
    assert table(text, "Messages from")[1:3] == [["0", "-", "31"], ["1", "1", "-"]]


def test_ten_thousand_ranks_take_sixteen_rows_and_keep_their_busiest_pair():
    def peers(number):
        odd_one = [Peer(9000, 1, 100 * MIB)] * (number == 700)
        return (Peer(number ^ 1, 1, MIB), *odd_one)

    text = shown(*(rank(number, peers=peers(number)) for number in range(10_000)), width=80)
    rows = re.findall(r"(\S+)  \|(.*)\|", text)
    assert [cells.index("#") for _, cells in rows] == list(range(0, 32, 2))
    assert rows[1] == ("625-1249", "..##" + " " * 24 + "++  ")
    assert table(text, "Busiest pairs")[1] == ["700 to 9000", "100 MiB", "1"]


def test_one_node_of_a_job_has_rows_for_its_own_ranks():
    text = shown(*(rank(n, peers=(Peer(n + 500, 1, 8),)) for n in (64, 66)), size=1000)
    assert re.findall(r"(\S+)  \|", text) == ["64", "66"]


@pytest.mark.parametrize("width", [40, 60, 80])
@pytest.mark.parametrize("ranks", [2, 8, 40])
def test_narrow_windows(width, ranks):
    text = text_of(report(talking_profile(ranks, checkpoints=1), width))
    assert max(map(cell_len, text.splitlines())) <= width
    assert "In all, " in text and ("Calls by size" in text) == (width >= 60)


def test_csv_has_bytes_and_errors():
    stream = io.StringIO()
    ranks = mover(0, payload({1000: 3}), errors=2), mover(1, payload({}, unsized=3), errors=None)
    write_csv(profile(*ranks), stream)
    columns = ["errors", "sent_bytes", "bytes_exact", "unsized_calls", "bytes_per_second"]
    rows = csv.DictReader(io.StringIO(stream.getvalue()))
    assert [[row[column] for column in columns] for row in rows] == [
        ["2", "3000", "true", "0", "1500"],
        ["", "", "false", "3", ""],
    ]


def test_a_baseline_compares_bytes_and_errors():
    before = profile(mover(0, payload({MIB: 2})))
    after = profile(
        mover(0, payload({2 * MIB: 4}), errors=3), mover(1, payload({64: 1}), name="MPI_Put")
    )
    text = text_of(comparison_text(compare(before, after), 120))
    assert table(text, "Data by function")[1:] == [
        [
            "MPI_Send",
            "2.00 MiB -> 4.00 MiB",
            "+2.00 MiB",
            "1.00 MiB -> 2.00 MiB",
            "1.00 MiB/s -> 4.00 MiB/s",
        ],
        ["MPI_Put", "0 B -> 32 B", "+32 B", "- -> 64 B", "-"],
    ]
    assert table(text, "Returned an error")[1] == ["MPI_Send", "0", "1.5"]
    plain = profile(rank(0, functions={"MPI_Send": FunctionStats(2, 1.0)}))
    changes = json.loads(comparison_json(compare(plain, after)))["functions"]
    assert [changes[name]["bytes_change"] for name in ("MPI_Send", "MPI_Put")] == [None, None]


def test_the_live_view_has_rates_and_new_errors():
    before = profile(mover(0, payload({MIB: 10}), errors=1))
    now = profile(mover(0, payload({MIB: 16}), errors=3, observed_seconds=12.0))
    lines = [text for text, _ in frame(measure(before, now), 1.0, 100, 24, "#.")]
    assert lines[0].endswith("; 2 calls returned an error")
    assert table("\n".join(lines), "Function")[1] == ["MPI_Send", "0.0%", "3", "3.00 MiB/s"]
    stream = io.StringIO()
    with LiveView(stream) as view:
        view.update(before)
        view.update(now)
    assert stream.getvalue().endswith("; data 3.00 MiB/s; 2 calls returned an error\n")

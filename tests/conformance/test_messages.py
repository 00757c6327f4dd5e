"""`--messages` on known traffic. The native hooks are exact; BPF agrees or says unknown."""

from collections import Counter

import pytest

from support.mpis import INTEL, MPICH4, OPENMPI4, PYTHON
from support.product import ranks_of

PATTERNS = (
    "ring halo derived predefined collectives persistent one_sided files two_sides mistakes"
    " large_counts"
)


def expected_bytes(rank, predefined, has_large_counts):
    """{(pattern, function): (sent, fetched)}, worked out from patterns.c."""
    own = rank + 1
    table = {
        ("ring", "Send"): 13 * 8 * (100 + rank),
        ("ring", "Sendrecv"): 7 * 12,
        ("ring", "Ssend"): 0,
        ("halo", "Isend"): 11 * 4 * (19 + 17),
        ("derived", "Sendrecv"): 2 * 15 * 8,
        ("derived", "Sendrecv_replace"): 7 * 17,
        ("predefined", "Sendrecv"): predefined,
        ("collectives", "Bcast"): 20 if rank == 1 else (0, 20),
        ("collectives", "Reduce"): 24,
        ("collectives", "Allreduce"): 28,
        ("collectives", "Scan"): 8,
        ("collectives", "Allgather"): 6,
        ("collectives", "Allgatherv"): 4 * own,
        ("collectives", "Gatherv"): 8 * own,
        ("collectives", "Scatterv"): (0, 4 * own) if rank else 40,
        ("collectives", "Scatter"): (0, 8) if rank else 32,
        ("collectives", "Ialltoall"): 48,
        ("collectives", "Alltoallv"): 80,
        ("collectives", "Alltoallw"): 1 + 2 * 2 + 3 * 4 + 4 * 8,
        ("collectives", "Reduce_scatter"): 40,
        ("collectives", "Reduce_scatter_block"): 80,
        ("collectives", "Neighbor_alltoall"): 24 if rank in (0, 3) else 48,
        ("persistent", "Startall"): 5 * 92,
        ("persistent", "Start"): 2,
        ("one_sided", "Put"): 24,
        ("one_sided", "Get"): (0, 40),
        ("one_sided", "Accumulate"): 28,
        ("one_sided", "Get_accumulate"): (8, 8),
        ("one_sided", "Fetch_and_op"): (0, 8),
        ("files", "File_write_at_all"): 800,
        ("files", "File_read_at"): (0, 124),
        ("two_sides", "Bcast"): {0: (0, 12), 2: 12}.get(rank, 0),
        ("two_sides", "Reduce"): 20 if rank else 0,
        ("two_sides", "Alltoall"): 8 if rank else 24,
        ("mistakes", "Send"): 0,
    }
    if rank == 0:
        table["two_sides", "Ssend"] = 11
    if has_large_counts:
        table["large_counts", "Sendrecv_c"] = 74
        table["large_counts", "Alltoallv_c"] = 40
        table["large_counts", "Start"] = 48
    return {key: size if isinstance(size, tuple) else (size, 0) for key, size in table.items()}


def unknown_to_bpf(mpi):
    unknown = {
        ("collectives", "Alltoallw"),
        ("collectives", "Neighbor_alltoall"),
        ("persistent", "Start"),
        ("persistent", "Startall"),
        ("large_counts", "Start"),
        ("two_sides", "Alltoall"),
        ("two_sides", "Bcast"),
    }
    # Only Open MPI's handles lead to the size of a derived type.
    derived = {("derived", "Sendrecv"), ("derived", "Sendrecv_replace")}
    return unknown if mpi.family == "openmpi" else unknown | derived


def payloads_by_pattern(rank):
    """{(pattern, function): (sent, fetched, unsized calls)}"""
    totals = {}
    for name, figures in rank["functions"].items():
        for site in figures["sites"]:
            if payload := site.get("payload"):
                key = (site["location"]["function"], name.removeprefix("MPI_"))
                new = (payload["sent_bytes"], payload["fetched_bytes"], payload["unsized_calls"])
                totals[key] = tuple(map(sum, zip(totals.get(key, (0, 0, 0)), new, strict=True)))
    return totals


def world_bytes(rank):
    return {p["rank"]: p["sent_bytes"] for p in rank["peers"] if p["communicator"] is None}


def expected_row(rank, sizes, is_native):
    """A rank's row of the matrix. BPF has only what was sized and sent on the world."""
    following, previous = (rank + 1) % 4, (rank - 1) % 4
    to_following = ["ring Send", "derived Sendrecv", "derived Sendrecv_replace"]
    to_following += ["predefined Sendrecv", "large_counts Sendrecv_c"]
    to_following += ["persistent Start", "persistent Startall"]
    if is_native:
        to_following += ["one_sided Put", "one_sided Accumulate", "one_sided Get_accumulate"]
    row = Counter({previous: 7 * 12})
    row[following] += sum(sizes.get(tuple(key.split()), (0,))[0] for key in to_following)
    if is_native:
        row.update({rank ^ 2: 11 * 4 * 19, rank ^ 1: 11 * 4 * 17})
        row.update({3: 11} if rank == 0 else {})
    return dict(row)


@pytest.mark.every_mpi
def test_bytes_and_the_matrix(mpi, backend, session, program):
    flags = [] if mpi.name == "openmpi5" else ["-DWITH_FORTRAN_TYPES"]
    patterns = program(mpi, "patterns.c", *flags)
    traced = session(mpi, patterns, *PATTERNS.split(), ranks=4, flags=["--messages"])
    traced.job.advance_to("done")
    [predefined] = set(traced.job.told("bytes").values())
    assert set(traced.job.told("as_expected").values()) == {1}
    ranks = ranks_of(traced.finish())
    assert len(ranks) == 4

    unknown = unknown_to_bpf(mpi) if backend == "bpf" else set()
    for number, rank in enumerate(ranks):
        expected = expected_bytes(number, predefined, mpi.family == "mpich")
        known = {key: size for key, size in expected.items() if key not in unknown}
        found = payloads_by_pattern(rank)
        assert found.keys() == expected.keys()
        for key, (sent, fetched, unsized) in found.items():
            if key in known:
                failed_calls = 2 if key == ("mistakes", "Send") else 0
                assert (sent, fetched, unsized) == (*known[key], failed_calls), (number, key)
            else:
                assert unsized or (sent, fetched) == expected[key], (number, key)
        assert world_bytes(rank) == expected_row(number, known, backend == "native")
        assert rank["unplaced_messages"] == 0

        functions = rank["functions"]
        assert functions["MPI_Isend"]["bytes_sent"] == 11 * 4 * (19 + 17)
        assert functions["MPI_Isend"]["payload"]["histogram"] == [[7, 22]]
        assert functions["MPI_Send"]["bytes_sent"] is None
        assert (functions["MPI_Send"]["errors"], functions["MPI_Isend"]["errors"]) == (2, 0)
        assert functions["MPI_Irecv"]["payload"] is None
        apart = sum(peer["sent_bytes"] for peer in rank["peers"] if peer["communicator"])
        in_groups = 11 * 4 * (19 + 17) + 24 + 28 + 8 + (11 if number == 0 else 0)
        assert apart == (in_groups if backend == "bpf" else 0)


@pytest.mark.parametrize("backend", ["bpf"])
@pytest.mark.parametrize("mpi", [OPENMPI4, MPICH4, INTEL], ids=str)
def test_probes_past_a_functions_first_instruction(mpi, session, program):
    """By then, it may have written over its arguments."""
    words = ["ring", "halo", "collectives", "one_sided", "files"]
    flags = ["--messages", "--returns", "off"]
    traced = session(mpi, program(mpi, "patterns.c"), *words, ranks=4, flags=flags)
    traced.job.advance_to("done")
    for number, rank in enumerate(ranks_of(traced.finish())):
        expected = expected_bytes(number, 0, has_large_counts=False)
        found = payloads_by_pattern(rank)
        assert found.keys() == {key for key in expected if key[0] in words}
        for key, (sent, fetched, unsized) in found.items():
            if key in unknown_to_bpf(mpi):
                assert unsized and f"MPI_{key[1]}" in rank["undecoded"]
            else:
                assert (sent, fetched, unsized) == (*expected[key], 0), (number, key)
        assert world_bytes(rank)[(number + 1) % 4] == expected["ring", "Send"][0]
        assert rank["functions"]["MPI_Send"]["errors"] is None


@pytest.mark.parametrize(
    ("mpi", "binding"), [(OPENMPI4, "USE_MPI_F08"), (MPICH4, "MPIF_H"), (INTEL, "USE_MPI")], ids=str
)
def test_fortran(mpi, binding, trace, program):
    ranks = trace(mpi, program(mpi, "exchange.F90", f"-D{binding}"), flags=["--messages"])
    assert [world_bytes(rank) for rank in ranks] == [{1: 4 * 1016}, {0: 4 * 7}]
    assert [rank["functions"]["MPI_Allreduce"]["bytes_sent"] for rank in ranks] == [4 * 23] * 2


def test_a_library_that_python_loads(trace, program):
    ranks = trace(OPENMPI4, PYTHON, program(None, "exchange.py"), flags=["--messages"])
    assert [[peer["messages"] for peer in rank["peers"]] for rank in ranks] == [[1016], [7]]
    assert [list(world_bytes(rank)) for rank in ranks] == [[1], [0]]


def test_errors_are_counted_and_nothing_is_read_by_default(session, program):
    traced = session(OPENMPI4, program(OPENMPI4, "patterns.c"), "mistakes", ranks=4)
    traced.job.advance_to("done")
    for rank in ranks_of(traced.finish()):
        sends = rank["functions"]["MPI_Send"]
        assert (sends["calls"], sends["errors"]) == (3, 2)
        assert (sends["bytes_sent"], sends["payload"], rank["peers"]) == (None, None, None)

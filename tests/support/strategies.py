"""Hypothesis strategies for any profile that the model allows."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from mpitrace.profile import model, values
from mpitrace.profile.notes import Note
from support.profiles import rank

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)

_seconds = st.sampled_from([0.0, 1.0]) | st.floats(0, 1e6)
_counts = st.integers(0, 2**40)
_text = st.text('a <"\\\n\x1bé漢😀', max_size=4)


def _maybe(strategy):
    return st.none() | strategy


def _some(strategy, most=2):
    return st.lists(strategy, max_size=most).map(tuple)


_locations = st.builds(values.Location, *map(_maybe, (_text, _counts, _text, _text, _counts)))
_calls = st.builds(model.Call, _text, _locations, _maybe(_seconds), st.booleans())
_stacks = st.builds(values.Stack, _some(_locations))
_histograms = _some(st.tuples(st.integers(0, 63), _counts))
_payloads = _maybe(st.builds(model.Payload, _counts, _counts, _counts, _counts, _histograms))
_peers = st.builds(
    model.Peer, st.integers(0, 3) | _counts, _counts, _counts, _counts, _maybe(_text)
)
_functions = st.builds(
    model.FunctionStats,
    calls=_maybe(_counts),
    seconds=_maybe(_seconds),
    calls_exact=st.booleans(),
    seconds_exact=st.booleans(),
    timed_seconds=_seconds,
    histogram=_histograms,
    payload=_payloads,
    errors=_maybe(_counts),
    calls_per_second=_maybe(_seconds),
    in_flight_seconds=_maybe(_seconds),
    calls_may_be_high=st.booleans(),
    sites=_some(
        st.builds(model.CallSite, _locations, _maybe(_counts), _maybe(_seconds), payload=_payloads)
    ),
)
# Few names and numbers, so that profiles overlap.
_names = st.sampled_from(["MPI_Init", "MPI_Send", "MPI_Wait", "MPI_Bcast", "other"])
_ranks = st.builds(
    rank,
    number=_maybe(st.integers(0, 2)),
    host=st.sampled_from(["n01", "n02"]),
    pid=st.integers(1, 2),
    backend=st.sampled_from(["bpf", "native", "sample"]),
    state=st.sampled_from(["running", "finalized", "died"]),
    threads=_some(st.builds(model.Thread, _counts, st.booleans(), _maybe(_calls), _maybe(_stacks))),
    observed_seconds=_seconds,
    mpi_seconds=_maybe(_seconds),
    unobserved_seconds=_seconds,
    functions=st.dictionaries(_names, _functions, max_size=3),
    mpi_seconds_exact=st.booleans(),
    command=_maybe(_text),
    started_at=_maybe(_seconds),
    ended_at=_maybe(_seconds),
    current_call=_maybe(_calls),
    overhead_seconds=_maybe(_seconds),
    notes=_some(st.builds(Note, st.just("other"), sentence=_text)),
    peers=_maybe(_some(_peers)),
    unplaced_messages=_counts,
    undecoded=_some(_text),
    patterns=_some(_text | _names),
    has_gaps=st.booleans(),
    hot_functions=_some(st.builds(model.HotFunction, _locations, _seconds)),
    history=_some(st.builds(model.Checkpoint, _seconds, _seconds, _maybe(_seconds))),
)


def jobs(launches=("1.0", "1.1")):
    size = _maybe(st.integers(0, 4))
    return st.builds(model.Job, st.just("1"), st.sampled_from(launches), size, _some(_ranks, 3))


profiles = st.builds(model.Profile, _some(jobs()))

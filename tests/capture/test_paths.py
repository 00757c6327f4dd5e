"""From made-up samples to a rank's paths."""

import random
from collections import Counter
from types import SimpleNamespace

import pytest

from mpitrace.capture.path_shapes import MAX_PATH_FRAMES
from mpitrace.capture.paths import MAX_PATHS, with_paths
from mpitrace.capture.sample.path_sums import PathSums
from mpitrace.capture.sample.traces import Traces
from mpitrace.output.file import save
from mpitrace.profile.file import load
from mpitrace.profile.model import CallPath, CallSite, FunctionStats
from mpitrace.profile.values import ELIDED, Location, Stack
from mpitrace.stacks.unwinder import Place
from support.profiles import profile, rank

OWNERS = {"memcpy": "runtime", "mpi_send_": "binding"}


def frame(word):
    """`name:line`, with `+N` for another address of that line and `*` if it is inlined."""
    if word == "...":
        return ELIDED
    name, _, place = word.strip("*").partition(":")
    line, _, extra = place.partition("+")
    offset = 100 * int(line) + int(extra or 0)
    return Location("app", offset, name, "app.c", int(line), OWNERS.get(name, "user"), "*" in word)


def sample(function, text, seconds=1.0):
    return CallPath(function, Stack(map(frame, text.split())), seconds)


def sender(sites, seconds=None, **fields):
    listed = tuple(CallSite(frame(word), 7, each) for word, each in sites.items())
    stats = FunctionStats(7, seconds or sum(sites.values()), sites=listed)
    return rank(0, **{"functions": {"MPI_Send": stats}, "mpi_seconds": stats.seconds} | fields)


def shown(result, function="MPI_Send"):
    def word(at):
        return "..." if at == ELIDED else f"{at.function}:{at.line}"

    paths = [path for path in result.paths if path.function == function]
    return {p.stack and " ".join(map(word, p.stack.frames)): p.seconds for p in paths}


def test_samples_divide_a_sites_time_and_never_move_it():
    samples = [
        sample("MPI_Send", "wrap:1 a:10 main:30", 30),
        sample("MPI_Send", "wrap:1 b:20 main:31", 10),
        sample("MPI_Send", "other:2 main:32", 1),
        sample("MPI_Recv", "unhooked:3 main:33", 5),
    ]
    result = with_paths(sender({"wrap:1": 4.0, "other:2": 2.0}), samples)
    assert shown(result) == {
        "wrap:1 a:10 main:30": 3,
        "wrap:1 b:20 main:31": 1,
        "other:2 main:32": 2,
    }
    assert not shown(result, "MPI_Recv")


def test_a_site_with_no_sample_keeps_its_place_and_time_with_no_site_is_other():
    sites = {"wrap:1": 1.0, "rare:2": 0.5, "main:3": 0.25}
    result = with_paths(sender(sites, seconds=2.0), [sample("MPI_Send", "wrap:1 main:4")])
    assert shown(result) == {"wrap:1 main:4": 1, "rare:2 ...": 0.5, "main:3": 0.25, None: 0.25}


def test_a_rank_with_no_sample_has_no_paths():
    assert with_paths(sender({"wrap:1": 1.0}), []).paths == ()


@pytest.mark.parametrize(
    ("site", "path"), [("mpi_send_:9", "mpi_send_:9 a:1 main:2"), ("a:1", "a:1 main:2")]
)
def test_a_path_begins_at_the_site_that_the_backend_names(site, path):
    result = with_paths(sender({site: 2.0}), [sample("MPI_Send", "mpi_send_:9 a:1 main:2")])
    assert shown(result) == {path: 2}


def test_the_addresses_of_one_line_are_one_path():
    samples = [sample("MPI_Send", "a:1 main:2"), sample("MPI_Send", "a:1+5 main:2+5")]
    assert shown(with_paths(sender({"a:1": 1.0, "a:1+5": 2.0}), samples)) == {"a:1 main:2": 3}


def test_a_few_cut_stacks_follow_the_whole_ones_and_many_stay_cut():
    def paths(cut_seconds):
        texts = {"w:1 a:2 main:3": 3, "w:1 a:2 main:4": 1, "w:1 b:5 main:6": 4}
        texts["w:1 a:2 ..."] = cut_seconds
        samples = [sample("MPI_Send", text, seconds) for text, seconds in texts.items()]
        return shown(with_paths(sender({"w:1": sum(texts.values())}), samples))

    assert paths(4) == {"w:1 a:2 main:3": 6, "w:1 a:2 main:4": 2, "w:1 b:5 main:6": 4}
    assert paths(400)["w:1 a:2 ..."] == 400


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("f:1 f:2 f:2 f:2 main:9", "f:1 ... main:9"),
        ("f:1 f:2 f:3 f:2 ... f:3 f:2 main:9", "f:1 ... main:9"),
        ("f:1 g:5 f:2 g:5 f:2 g:5 main:9", "f:1 g:5 ... main:9"),
        # Overloads, and a function that is merely passed twice.
        ("f:1 f:2 f:3 main:9", "f:1 f:2 f:3 main:9"),
        ("f:1 each:4 g:5 each:4 main:9", "f:1 each:4 g:5 each:4 main:9"),
    ],
)
def test_recursion_is_folded(text, kept):
    assert shown(with_paths(sender({"f:1": 1.0}), [sample("MPI_Send", text)])) == {kept: 1}


def test_a_very_deep_stack_keeps_both_its_ends():
    text = " ".join(f"f{depth}:{depth}" for depth in range(1, 201))
    [path] = with_paths(sender({"f1:1": 1.0}), [sample("MPI_Send", text)]).paths
    frames = path.stack.frames
    assert (len(frames), frames.count(ELIDED)) == (MAX_PATH_FRAMES, 1)
    assert (frames[0].function, frames[-1].function) == ("f1", "f200")


def test_hot_code_is_by_function_at_its_hottest_line_and_fills_the_useful_time():
    samples = [
        sample(None, "flux:11* main:5", 1),
        sample(None, "flux:12* main:5", 3),
        sample(None, "memcpy:1 pack:20 main:6", 1),
        sample("MPI_Send", "main:7", 5),
    ]
    result = with_paths(sender({"main:7": 4.0}), samples)
    assert shown(result, None) == {"flux:12 main:5": 4.8, "memcpy:1 pack:20 main:6": 1.2}
    hot = [
        (each.location.function, each.location.line, each.seconds) for each in result.hot_functions
    ]
    assert hot == [("flux", 12, 4.8), ("pack", 20, 1.2)]


@pytest.mark.parametrize(
    ("sampled", "paths"), [(2.0, {"main:5": 2, None: 4}), (24.0, {"main:5": 24})]
)
def test_hot_code_is_not_stretched_over_unsampled_time_nor_shrunk_to_one_thread(sampled, paths):
    result = with_paths(sender({"main:7": 4.0}), [sample(None, "main:5", sampled)])
    assert shown(result, None) == paths


@pytest.mark.parametrize("seed", range(5))
def test_capped_paths_add_up_and_survive_saving_and_merging(seed, tmp_path):
    chance = random.Random(seed)
    samples = [
        sample(
            chance.choice(["MPI_Send", None]),
            f"w:{chance.randint(1, 4)} f{chance.randrange(400)}:9 "
            + chance.choice(["main:8", "..."]),
            chance.expovariate(150),
        )
        for _ in range(1500)
    ]
    result = with_paths(
        sender({f"w:{line}": chance.random() for line in range(1, 4)}, 4.0), samples
    )
    counts = Counter(path.function for path in result.paths if path.stack)
    assert counts["MPI_Send"] == MAX_PATHS >= counts[None] > MAX_PATHS / 2
    assert sum(shown(result).values()) == pytest.approx(4.0, abs=1e-3)
    assert sum(shown(result, None).values()) == pytest.approx(6.0, abs=1e-3)
    save(profile(result), tmp_path / "a.json")
    save(profile(rank(1)), tmp_path / "b.json")
    assert load([tmp_path]).jobs[0].ranks[0].paths == result.paths


def test_hot_code_that_finds_no_room_stays_under_its_callers():
    samples = [
        sample(None, f"f{n}:1 solve:2 main:3", 0.01 * (1 + n % 3)) for n in range(3 * MAX_PATHS)
    ]
    samples += [sample(None, f"f{n}:1 g{n}:4 mesh:5 main:6", 0.002) for n in range(2 * MAX_PATHS)]
    result = with_paths(rank(0, mpi_seconds=None), samples)
    paths = shown(result, None)
    assert len(paths) <= MAX_PATHS
    assert paths["... mesh:5 main:6"] == pytest.approx(2 * MAX_PATHS * 0.002)
    assert sum(paths[text] for text in paths if "solve" in text) == pytest.approx(
        3 * MAX_PATHS * 0.02
    )
    assert all(each.location.function.startswith("f") for each in result.hot_functions)


def test_light_paths_are_not_joined_in_the_start_of_a_stripped_program():
    start = [Location("libc.so.6", 1, "__libc_start_main"), Location("app", 2, owner="library")]
    samples = [
        CallPath(None, Stack([Location("app", 9 + n, owner="library"), *start]), 1 + n / 1000)
        for n in range(2 * MAX_PATHS)
    ]
    paths = with_paths(rank(0, mpi_seconds=None), samples).paths
    assert all(path.stack.frames[0] != ELIDED for path in paths if path.stack)
    assert sum(path.seconds for path in paths) == pytest.approx(sum(s.seconds for s in samples))


def made_up_traces():
    def locate(module, offset):
        return Location(module, offset, f"f{offset // 10}", "app.c", offset)

    symbolizer = SimpleNamespace(locate=locate, frames=lambda *place: (locate(*place),))
    table = Traces(None, symbolizer)
    return lambda offset: table.intern((Place("app", offset),), 0, offset // 10 * 10)


def test_running_sums_are_bounded_lose_no_time_and_let_a_late_path_in():
    trace, sums = made_up_traces(), PathSums()
    sums.add({("MPI_Send", trace(10 * n)): 100.0 for n in range(1, 2001)})
    for turn in range(40):
        noise = {(None, trace(100_000 + 500 * turn + n)): 1.0 for n in range(500)}
        sums.add(noise | {("MPI_Recv", trace(5)): 30.0})
    samples = sums.samples()
    assert len(samples) <= 2048
    assert sum(each.seconds for each in samples) == 2000 * 100 + 40 * 530
    assert (
        sum(each.seconds for each in samples if each.function == "MPI_Recv" and each.stack) > 1000
    )


@pytest.mark.parametrize("inner", ["mpitrace_trampoline:1", "enter:2 mpitrace_trampoline:1"])
def test_the_recorders_own_work_is_no_hot_function(inner):
    samples = [sample(None, f"{inner} poll:4 main:9", 3.0), sample(None, "solve:5 main:8", 1.0)]
    result = with_paths(sender({"poll:4": 6.0}), [*samples, sample("MPI_Send", "poll:4", 6.0)])
    assert shown(result, None) == {"solve:5 main:8": 1.0, None: 3.0}
    assert [hot.location.function for hot in result.hot_functions] == ["solve"]

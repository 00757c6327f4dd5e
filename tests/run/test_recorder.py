"""The preloaded library changes nothing that the program can see."""

import shutil

import pytest

from mpitrace.capture.recorder.table import Table
from mpitrace.launch.preload import recorder_path
from mpitrace.output.notes import sentence
from support.namespaces import with_mounts
from support.processes import run

# The group keeps them on the one worker that has built the sanitized recorder.
SANITIZED = pytest.param("sanitized", marks=pytest.mark.xdist_group("sanitized_recorder"))
also_sanitized = pytest.mark.parametrize("preload", ["plain", SANITIZED], indirect=True)
EVERY_KIND = ["Swap_errno", "Sum", "Sixteen", "Third", "Rotate", "Chosen"]


def calls(rank):
    return {name: stats.calls for name, stats in rank.functions.items()}


@also_sanitized
def test_arguments_results_and_errno_arrive_intact(record, stand_in):
    _, rank = record(stand_in("arguments.c"))
    assert calls(rank) == {f"MPI_{name}": 521 for name in EVERY_KIND}
    for stats in rank.functions.values():
        assert sum(count for _, count in stats.histogram) == 521
        longest_bucket = stats.histogram[-1][0]
        assert 2**longest_bucket <= round(stats.max_seconds * 1e9) < 2 ** (longest_bucket + 1)


def test_a_counter_that_the_kernel_distrusts_is_not_used(record, stand_in, workdir):
    (workdir / "sources").write_text("kvm-clock acpi_pm \n")
    listing = "/sys/devices/system/clocksource/clocksource0/available_clocksource"
    prefix = with_mounts(["mount", "--bind", workdir / "sources", listing])
    _, rank = record(*prefix, stand_in("arguments.c"))
    assert calls(rank) == {f"MPI_{name}": 521 for name in EVERY_KIND}
    assert 0 < rank.mpi_seconds < rank.observed_seconds
    [saved] = workdir.glob("*.table")
    with saved.open("rb") as file:
        assert not Table.read(file.fileno()).has_flag("COUNTER_CLOCK")


@pytest.mark.parametrize(
    "flags", ["-Wl,-z,lazy", "-Wl,-z,now,-z,relro", "-fno-plt", "-fno-pie -no-pie"]
)
def test_every_kind_of_reference_is_counted_and_pages_keep_their_protection(
    flags, record, stand_in
):
    program = stand_in("references.c", *flags.split())
    process, rank = record(program)
    assert calls(rank) == {"MPI_Init": 1, "MPI_Barrier": 4 * 13, "MPI_Finalize": 1}
    assert "r--p" in process.stdout
    assert process.stdout == run([program]).stdout


def test_the_loader_answers_as_it_does_untraced(record, stand_in, program, workdir):
    (workdir / "lib").mkdir()
    shutil.copy(stand_in("plugin.c", "-shared", "-fPIC"), workdir / "lib/libplugin.so")
    loading = shutil.copy(program(None, "loading.c", "-Wl,-rpath,$ORIGIN/lib"), workdir)
    process, rank = record(loading)
    assert process.stdout == run([loading]).stdout
    assert "MPI_Absent: NULL" in process.stdout
    assert calls(rank) == {"MPI_Barrier": 9}


def test_no_mpi_name_is_exported_and_no_private_one_imported():
    symbols = run(["nm", "--dynamic", recorder_path()]).stdout
    assert "GLIBC_2" in symbols
    assert "MPI_" not in symbols
    assert "GLIBC_PRIVATE" not in symbols


@also_sanitized
def test_children_are_not_ranks(record, stand_in):
    _, rank = record(stand_in("children.c"))
    assert calls(rank) == {"MPI_Init": 1, "MPI_Barrier": 17, "MPI_Visit": 1, "MPI_Finalize": 1}


def test_the_stack_unwinds_from_every_instruction(record, stand_in):
    program = stand_in("stepping.c", "-mno-red-zone", "-fno-omit-frame-pointer")
    untraced_steps = int(run([program]).stdout.split()[0])
    steps, failures = map(int, record(program)[0].stdout.split())
    assert steps > untraced_steps + 300
    assert failures == 0


def test_the_steady_state_makes_no_system_call_and_allocates_nothing(stand_in, mpitrace):
    mpitrace("run", "--output-dir", "out", "--", stand_in("steady.c", "-Wl,-z,now"))
    [rank] = mpitrace("report", "out", "--format", "json").json()["jobs"][0]["ranks"]
    assert rank["functions"]["MPI_Barrier"]["calls"] == 200_000


def test_fibers_and_cancelled_threads(record, stand_in):
    _, rank = record(stand_in("stacks.c"))
    assert calls(rank) == {"MPI_Barrier": 3, "MPI_Visit": 2, "MPI_Finalize": 1}
    assert all(stats.seconds_exact for stats in rank.functions.values())
    assert rank.current_call is None


@also_sanitized
def test_counts_stay_exact_when_call_sites_run_out(record, stand_in):
    _, rank = record(stand_in("crowd.c"), 101)
    barrier = rank.functions["MPI_Barrier"]
    assert (barrier.calls, barrier.calls_exact) == (10_100, True)
    assert any("no location" in note for note in map(sentence, rank.notes))


def test_counts_are_marked_when_threads_run_out(record, stand_in):
    _, rank = record(stand_in("crowd.c"), 1030)
    barrier = rank.functions["MPI_Barrier"]
    assert (barrier.calls, rank.dropped_records, barrier.calls_exact) == (102_300, 700, False)


@also_sanitized
def test_patterns_choose_functions_in_either_case(record, stand_in):
    _, rank = record(stand_in("arguments.c"), env={"MPITRACE_FUNCTIONS": "mpi_s[ui]*,MPI_Thir?"})
    assert calls(rank) == {"MPI_Sum": 521, "MPI_Sixteen": 521, "MPI_Third": 521}


def test_the_time_of_chosen_functions_is_not_the_ranks_exact_mpi_time(record, stand_in):
    _, rank = record(stand_in("arguments.c"), env={"MPITRACE_FUNCTIONS": "MPI_Sum"})
    assert rank.functions["MPI_Sum"].seconds_exact
    assert not rank.mpi_seconds_exact
    assert rank.last_progress_at is None


@also_sanitized
def test_a_library_of_no_known_family_gives_sizes_and_no_peers(record, stand_in):
    _, rank = record(stand_in("sending.c"), env={"MPITRACE_MESSAGES": "1"})
    assert rank.functions["MPI_Sendrecv"].bytes_sent == 7 * 33
    assert (rank.peers, rank.unplaced_messages) == ((), 7)


def test_a_process_without_mpi_is_left_alone(preload, workdir, own_shm):
    shm, prefix = own_shm
    script = 'trap "echo bye" EXIT; (eval "(" 2>/dev/null; echo $?); ls /proc/$$/fd; exit 5'
    env = {"LD_PRELOAD": preload, "MPITRACE_OUTPUT_DIR": workdir}
    traced, untraced = (run([*prefix, "bash", "-c", script], 5, env=each) for each in (env, {}))
    assert (traced.stdout, traced.stderr) == (untraced.stdout, "")
    assert list(workdir.rglob("*")) == [shm]

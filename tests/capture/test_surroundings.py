"""What is read from /proc and the cgroups, on made-up files."""

import contextlib
import shutil

import pytest

from mpitrace.profile.surroundings import CpuQuota, MemoryLimit, Neighbour, OpenFile, cpu_set
from support.proc_tree import WatchedNode

GIB = 1 << 30
each_version = pytest.mark.parametrize("version", [1, 2])


@pytest.fixture
def make_node(tmp_path):
    with contextlib.ExitStack() as stack:

        def make_node(*arguments, **options):
            node = WatchedNode(tmp_path, *arguments, **options)
            stack.callback(node.reader.close)
            return node

        yield make_node


@pytest.fixture
def node(make_node):
    return make_node()


def test_totals_run_from_the_first_reading(node):
    name = "a) R 1 (b\n"
    node.process(
        100, {100: (50, 5)}, "2", name=name, user=40, kernel=10, faults=(900, 7), io=(5, 9)
    )
    node.watch()
    node.process(
        100, {100: (57, 7)}, "2", name=name, user=45, kernel=12, faults=(1000, 10), io=(16, 22)
    )
    seen = node.after(10)
    usage = seen.usage
    assert (usage.seconds, usage.user_seconds, usage.kernel_seconds) == (10, 5, 2)
    assert (usage.run_queue_seconds, usage.minor_faults, usage.major_faults) == (2, 100, 3)
    assert (usage.read_bytes, usage.written_bytes) == (11, 13)
    assert (usage.resident_bytes, usage.swap_bytes, seen.peak_resident_bytes) == (
        1 << 20,
        8192,
        4 << 20,
    )
    assert (seen.cpus, seen.cpuset, seen.numa_nodes) == ("2", "0-3", "0")
    assert (seen.working_threads, seen.runnable_threads, seen.main_thread_kernel_seconds) == (
        1,
        0.9,
        2,
    )


def test_what_cannot_be_read_is_unknown(node):
    node.process(100)
    for name in ("100/io", "100/task/100/schedstat", "100/cgroup", "meminfo", "stat"):
        (node.root / "proc" / name).unlink()
    node.watch()
    seen = node.after(1)
    usage = seen.usage
    assert usage.user_seconds == 0
    assert {usage.read_bytes, usage.run_queue_seconds, usage.throttled_seconds} == {None}
    assert {usage.charged_bytes, seen.io_calls, seen.io_wait_seconds, seen.free_cpus} == {None}
    assert {seen.working_threads, seen.runnable_threads, seen.memory_limit, seen.cpuset} == {None}


def test_a_process_that_was_never_read_has_no_surroundings(node):
    node.watch()
    assert node.after(1) is None


@pytest.mark.parametrize("is_reused", [False, True])
def test_the_last_figures_outlast_the_process(node, is_reused):
    node.process(100)
    node.watch()
    node.process(100, user=1)
    last = node.after(1)
    shutil.rmtree(node.root / "proc/100")
    if is_reused:
        node.process(100, user=77, start=501)
    assert node.after(1) == last


@each_version
def test_the_quota_that_throttles_is_found_among_the_ancestors(make_node, version):
    node = make_node(version)
    node.process(100, cgroup="/slurm/job_7/task_0")
    node.quota("slurm", 3, periods=10, seconds=100)
    node.quota("slurm/job_7", 1.5)
    node.quota("slurm/job_7/task_0", None)
    node.watch()
    assert node.after(1).quota == CpuQuota("/slurm/job_7", version, 1.5, 0.05, 0)
    node.quota("slurm", 3, periods=23, seconds=102.5)
    seen = node.after(1)
    assert seen.quota == CpuQuota("/slurm", version, 3, 0.05, 13)
    assert seen.usage.throttled_seconds == 2.5


@each_version
def test_without_limits_there_is_only_the_nodes_memory(make_node, version):
    node = make_node(version)
    node.process(100, cgroup="/user")
    node.quota("user", None)
    node.memory("user", None, GIB)
    node.watch()
    seen = node.after(1)
    assert (seen.quota, seen.usage.throttled_seconds) == (None, 0)
    assert (seen.memory_limit, seen.usage.charged_bytes) == (MemoryLimit(16 * GIB), 8 * GIB)


@each_version
def test_the_memory_limit_is_the_one_with_the_least_room(make_node, version):
    node = make_node(version)
    node.process(100, cgroup="/job/step")
    node.memory("job/step", 2 * GIB, GIB // 2)
    node.memory("job", 4 * GIB, 3 * GIB, hits=5, stall_seconds=1)
    node.watch()
    node.memory("job", 4 * GIB, 3 * GIB, shared=4096, hits=12, stall_seconds=1.25)
    seen = node.after(1)
    assert seen.memory_limit == MemoryLimit(4 * GIB, "/job", version, 7, [None, 0.25][version - 1])
    assert seen.usage.charged_bytes == 3 * GIB + 4096


def test_a_high_mark_is_a_limit_too(node):
    node.process(100, cgroup="/job")
    node.memory("job", None, 4096, high=GIB)
    node.watch()
    assert node.after(1).memory_limit.limit_bytes == GIB


@each_version
@pytest.mark.parametrize(
    ("cgroup", "cpus"), [("/pod/a", 0.5), ("/pod2", None), ("/pod/../b", None)]
)
def test_a_container_has_only_a_part_of_the_hierarchy(make_node, version, cgroup, cpus):
    node = make_node(version, top="/pod")
    node.process(100, cgroup=cgroup)
    node.quota("", 0.5)
    node.watch()
    quota = node.after(1).quota
    assert (quota and quota.cpus) == cpus


@each_version
def test_free_cpus_are_the_idle_ones_of_the_cpuset(make_node, version):
    node = make_node(version)
    node.process(100, cgroup="/job/task")
    node.cpuset("job", "0-2")
    node.watch()
    node.idle(1, 10, 5, 10)
    seen = node.after(10)
    assert (seen.cpuset, seen.free_cpus) == ("0-2", 1.5)


def test_a_helper_that_wakes_on_a_crowded_cpu_is_not_a_working_thread(node):
    node.process(100, {100: (1, 0), 101: (0, 0), 102: (0, 0), 103: (0, 0)})
    node.watch()
    threads = {100: (6, 5), 101: (4.9, 4.1, "3"), 102: (0.1, 6, "0-3"), 103: (0, 0, "0-3")}
    node.process(100, threads, user=10)
    seen = node.after(10)
    assert (seen.threads, seen.working_threads, seen.runnable_threads) == (4, 2, 1.9)
    assert (seen.cpus, seen.usage.run_queue_seconds) == ("0,3", 5)


def test_threads_that_live_for_one_step_are_counted(node):
    node.process(100)
    node.watch()
    node.process(100, {100: (1, 0), **dict.fromkeys(range(200, 204), (0.001, 0.002))}, user=1)
    seen = node.after(1)
    assert (seen.working_threads, seen.runnable_threads) == (4, 4)
    assert seen.usage.run_queue_seconds == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize("only_of", [None, 0, 1000])
def test_neighbours_are_other_launches_on_the_ranks_cpus(node, only_of):
    node.process(50, name="mpirun")
    for second in range(4):
        node.process(100, {100: (1 + second / 2, second / 2)})
        node.process(101, user=second)
        node.process(200, name="other", parent=50, user=second / 2, cgroup="/slurm/job_8/step_0")
        node.process(300, name="elsewhere", user=second, processor=1)
        if second:
            seen = node.after(1)
        else:
            node.watch(only_of=only_of)
            node.watch(101)
    named = Neighbour(1.0, 200, "other", "root", "8", 50, "mpirun")
    assert seen.neighbours == (Neighbour(1.0) if only_of else named,)
    assert seen.neighbour_seconds == 1


def test_a_neighbour_under_slurm_26_05_is_named_by_its_sluid(node):
    group = "/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/user/task_0"
    node.process(50, name="slurmstepd")
    for second in range(4):
        node.process(100, {100: (1 + second / 2, second / 2)})
        node.process(200, name="other", parent=50, user=second / 2, cgroup=group)
        seen = node.after(1) if second else node.watch()
    assert [each.job_id for each in seen.neighbours] == ["sEKNKTV3WPV500"]


def test_the_file_that_moves_the_most_comes_first(node):
    node.process(100)
    node.watch()
    for second, offset in enumerate([900_000, 300_000, 500_000], 1):
        node.process(100, io=(0, second << 20))
        node.descriptor(100, 1, "/home/job.log", 70_000_000 + 10 * second, flags="0102001")
        node.descriptor(100, 4, "socket:[17]", 0)
        node.descriptor(100, 5, "/dev/shm/segment", second << 24)
        node.descriptor(100, 6, "/scratch/field.txt", offset)
        node.descriptor(100, 7, "/scratch/mesh.h5", 0, flags="0100000")
        seen = node.after(1)
    assert seen.files == (
        OpenFile("/scratch/field.txt", True, 500_000),
        OpenFile("/home/job.log", True, 20),
        OpenFile("/scratch/mesh.h5", False, 0),
    )


def test_the_history_is_bounded_and_spans_the_watch(node):
    node.process(100)
    node.watch()
    for _ in range(300):
        seen = node.after(10)
    times = [usage.seconds for usage in seen.history]
    assert 8 <= len(times) <= 16
    assert times[0] == 0
    assert max(b - a for a, b in zip(times, [*times[1:], 3000], strict=True)) <= 3000 / 6


def test_a_list_of_cpus():
    assert cpu_set("8,0-3,2-4") == {0, 1, 2, 3, 4, 8}
    assert len(cpu_set("0-999999," * 5000)) == 8192

"""What cannot be done ends with its cause and its remedy, and with the job unharmed."""

import socket

import pytest

from support.mpis import OPENMPI4
from support.namespaces import with_mounts
from support.processes import UNPRIVILEGED, wait_until
from support.product import barrier_counts, ranks_of
from support.prometheus import free_address, get


@pytest.fixture
def obstacles(program, workdir):
    """For each thing that keeps BPF from working: how to run mpitrace, and words to expect."""
    filtered = program(None, "filtered.c")
    (workdir / "lockdown").write_text("none integrity [confidentiality]\n")
    lockdown = with_mounts(
        ["mount", "-t", "tmpfs", "none", "/sys/kernel/security"],
        ["cp", workdir / "lockdown", "/sys/kernel/security"],
    )
    no_bcc = with_mounts(["mount", "-t", "tmpfs", "none", "/usr/lib/python3/dist-packages"])
    return {
        "no-root": ({"user": UNPRIVILEGED}, ["sudo"]),
        "no-bcc": ({"prefix": no_bcc}, ["BCC", "python3-bpfcc"]),
        "lockdown": ({"prefix": [*lockdown, filtered, "no-bpf"]}, ["lockdown"]),
        "probe-refused": ({"prefix": [filtered, "no-probes"]}, ["probe", "not permitted"]),
    }


each_obstacle = pytest.mark.parametrize("name", ["no-root", "no-bcc", "lockdown", "probe-refused"])


@each_obstacle
def test_bpf_is_unavailable(name, obstacles, waiting_job, mpitrace):
    options, words = obstacles[name]
    job = waiting_job(user=UNPRIVILEGED)
    arguments = ["--pid", job.pid, "--backend", "bpf", "--listen", free_address()]
    message = mpitrace("attach", *arguments, status=1, **options).error()

    assert [word for word in [*words, "mpitrace run"] if word not in message] == []
    job.advance_to("done")
    job.finish()


@each_obstacle
def test_auto_goes_on_to_sampling_and_says_why(name, obstacles, launch, attach, program):
    options, words = obstacles[name]
    job = launch(OPENMPI4, program(OPENMPI4, "two_phases.c"), user=UNPRIVILEGED)
    job.wait_at("ready")
    job.advance_to("between", count=1)
    tracer = attach(job, **options)
    wait_until(lambda: "MPI_Recv" in get(tracer.address), "a sample in MPI_Recv", timeout=60)
    receiver, _ = ranks_of(tracer.profile())

    assert [word for word in words if word not in tracer.stderr] == [], tracer
    assert receiver["backend"] == "sample"
    receive = receiver["functions"]["MPI_Recv"]
    assert receive["calls"] is None and not receive["seconds_exact"]
    job.finish()


@each_obstacle
def test_doctor_names_the_obstacle(name, obstacles, mpitrace):
    options, words = obstacles[name]
    result = mpitrace("doctor", status=None, **options)
    assert [word for word in words if word not in result.stdout] == [], result
    assert result.stderr == ""


def test_doctor_on_a_node_that_works(mpitrace):
    text = mpitrace("doctor").stdout
    assert "BCC" in text
    assert "python3-bpfcc" not in text and "sudo" not in text


def test_another_users_job(waiting_job, mpitrace):
    job = waiting_job()
    message = mpitrace("attach", "--pid", job.pid, status=1, user=UNPRIVILEGED).error()
    assert "another user" in message and "sudo" in message


def test_a_process_without_mpi(start, mpitrace):
    sleeper = start(["sleep", "200"])
    message = mpitrace("attach", "--pid", sleeper.pid, status=1).error()
    assert f"{sleeper.pid} is not an MPI process" in message and "mpitrace ps" in message


def test_a_job_id_that_is_not_here(mpitrace, pid_namespace):
    message = mpitrace("attach", "--job", "4812", status=1, prefix=pid_namespace.prefix).error()
    assert "4812" in message and "mpitrace ps" in message


def test_functions_that_match_nothing(waiting_job, mpitrace):
    arguments = ["--pid", waiting_job().pid, "--functions", "MPI_Barier", "--duration", "1"]
    assert "MPI_Barier" in mpitrace("attach", *arguments, status=1).error()


def test_an_unwritable_output_is_refused_before_tracing(waiting_job, mpitrace):
    result = mpitrace("attach", "--pid", waiting_job().pid, "--output", "no/such.json", status=None)
    assert result.returncode in (1, 2)
    assert "no/such.json" in result.stderr and "Tracing " not in result.stderr


def test_a_chosen_address_that_is_taken(waiting_job, mpitrace):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = mpitrace("attach", "--pid", waiting_job().pid, "--listen", address, status=1)
    assert address in result.error()


def test_the_default_address_is_taken(waiting_job, start_mpitrace, cluster):
    job = waiting_job()
    command = ["attach", "--pid", job.pid, "--overhead", "off", "--format", "json"]
    first, second = (
        start_mpitrace(*command, prefix=cluster.head.prefix).wait_until_tracing() for _ in range(2)
    )
    job.advance_to("done")

    assert "http://127.0.0.1:10971/metrics" in first.stderr
    assert "127.0.0.1:10971" in second.stderr and "http://" not in second.stderr
    assert barrier_counts(second.stop().json()) == dict.fromkeys(job.rank_pids, 31)


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        ("", "--pid"),
        ("--pid 4711 --job 1", "--job"),
        ("--pid mpirun", "mpirun"),
        ("--pid 0", "--pid"),
        ("--pid 4711 --duration soon", "soon"),
        ("--pid 4711 --duration -1", "--duration"),
        ("--pid 4711 --overhead lots", "lots"),
        ("--pid 4711 --listen 127.0.0.1:99999", "99999"),
    ],
)
def test_usage_errors(arguments, word, mpitrace, pid_namespace):
    result = mpitrace("attach", *arguments.split(), status=2, prefix=pid_namespace.prefix)
    assert word in result.stderr.splitlines()[-1]
    assert result.stdout == ""


@pytest.mark.alone
@pytest.mark.parametrize(
    ("release", "affected"), [("6.11.0-9-generic", True), ("6.13.2", True), ("6.12.14", False)]
)
def test_seccomp_on_an_affected_kernel(release, affected, launch, attach, program, workdir):
    """The filtered rank is timed without uretprobes, even though they were asked for."""
    plain = [program(OPENMPI4, "return_address.c")]
    filtered = [program(None, "filtered.c"), "allow", *plain]
    job = launch(
        None, *OPENMPI4.command(*filtered, ":", "-n", 1, *plain, ranks=1), env=OPENMPI4.env
    )
    job.wait_at("ready")
    (workdir / "release").write_text(f"{release}\n")
    kernel = with_mounts(["mount", "--bind", workdir / "release", "/proc/sys/kernel/osrelease"])
    tracer = attach(job, "--overhead", "off", "--returns", "on", prefix=kernel)
    job.advance_to("done")
    profile = tracer.profile()

    replaced = job.told("replaced")
    assert [replaced[pid] for pid in job.rank_pids] == [not affected, True]
    figures = [rank["functions"]["MPI_Reduce_local"] for rank in ranks_of(profile)]
    assert [(each["calls"], each["state"]) for each in figures] == [(31, "timed")] * 2

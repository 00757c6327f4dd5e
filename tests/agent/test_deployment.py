"""The files in deploy/ that start the agent."""

import json
import os
import re
import shlex
import shutil
import signal
import socket

import psutil
import pytest
import yaml
from kernels.pretence import as_on
from sample.common import without_perf

from mpitrace.capture.bpf.choice import open_attacher
from mpitrace.capture.bpf.costs import measure_costs
from mpitrace.target import hazards, procfs
from support.agent import UNIT, UNIT_CAPABILITIES, holding
from support.mpis import OPENMPI4
from support.namespaces import with_mounts
from support.paths import ROOT
from support.processes import UNPRIVILEGED, run, wait_until
from support.product import mpitrace_command
from support.programs import build
from support.requirements import require_program, require_root

DEPLOY = ROOT / "deploy"
PROGRAMS = ROOT / "tests/agent/programs"


@pytest.fixture
def installed_unit(workdir):
    unit = workdir / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/mpitrace/bin/mpitrace", str(mpitrace_command())))
    return unit


def at_paranoid_level(level, workdir):
    """A prefix behind which the kernel's setting reads so."""
    (workdir / "level").write_text(f"{level}\n")
    setting = "/proc/sys/kernel/perf_event_paranoid"
    return with_mounts(["mount", "--bind", str(workdir / "level"), setting])


@pytest.mark.extended
def test_the_installed_unit_follows_the_kernel(workdir):
    require_root()
    unit = workdir / "etc/systemd/system" / UNIT.name
    settings = workdir / "etc/mpitrace/agent.toml"

    def install(kernel, level):
        script = [DEPLOY / "install-agent.sh", mpitrace_command()]
        run(
            [*at_paranoid_level(level, workdir), *script], env={"DESTDIR": workdir, **as_on(kernel)}
        )
        result = run([require_program("systemd-analyze"), "verify", unit])
        assert result.stdout + result.stderr == ""
        return {path.name for path in unit.parent.glob("*.d/*")}

    assert install("5.4", 3) == {"old-kernel.conf", "restricted-perf.conf"}
    assert f"ExecStart={mpitrace_command()} agent\n" in unit.read_text()
    settings.write_text("overhead = 1\n")
    assert install(None, 2) == set()
    assert settings.read_text() == "overhead = 1\n"


def test_where_perf_events_are_refused_the_agent_says_so_and_stops_no_rank(node, workdir):
    prefix = [*at_paranoid_level(3, workdir), *holding(UNIT_CAPABILITIES), *without_perf()]
    agent = node.start_agent("--stall-time", "1", prefix=prefix)
    job = node.start_traced_job("82", build(OPENMPI4, PROGRAMS / "mishaps.c"), "spin")
    job.release()
    wait_until(lambda: node.value("rank_stalled_seconds", rank="1") > 0.5, "the loop")

    def sleeps():
        return procfs.status_number(job.rank_pids[1], "voluntary_ctxt_switches")

    before = sleeps()
    wait_until(lambda: node.samples("verdict_info"), "the evidence")
    assert sleeps() == before
    assert "only with CAP_SYS_ADMIN" in agent.stop().stderr


def test_systemd_rates_the_unit_as_hardened(installed_unit):
    run(["systemd-analyze", "security", "--offline=true", "--threshold=40", installed_unit])


def test_the_spool_that_the_unit_makes_lets_users_reach_their_folders(workdir):
    """systemd applies UMask= to every command, also to one that starts with a plus sign."""
    unit = UNIT.read_text().replace("/var/spool/mpitrace", str(workdir / "spool"))
    [umask], [command] = (
        re.findall(rf"^{k}=\+?(.+)", unit, re.M) for k in ("UMask", "ExecStartPre")
    )
    run(["sh", "-c", f"umask {umask} && {command}"])
    assert (workdir / "spool").stat().st_mode & 0o777 == 0o755


def test_the_units_capabilities_are_enough_for_another_users_private_program(node, workdir):
    home = workdir / "home"
    home.mkdir(0o700)
    program = shutil.copy(build(OPENMPI4, ROOT / "tests/support/rank/barriers.c"), home)
    library = shutil.copy(OPENMPI4.library, home)
    for path in (home, program, library):
        os.chmod(path, 0o700)
        shutil.chown(path, UNPRIVILEGED)
    job = node.start_job("81", program, 41, user=UNPRIVILEGED, env={"LD_LIBRARY_PATH": home})
    os.unlink(library)
    agent = node.start_agent(prefix=holding(UNIT_CAPABILITIES))

    job.release(job.rank_pids[0])
    wait_until(lambda: node.value("rank_mpi_seconds_total", rank="0") > 0.2, "sampled time")
    wait_until(
        lambda: any("main" in s.labels["site"] for s in node.samples("rank_current_call_seconds")),
        "the name of the call site",
    )
    helpers = psutil.Process(agent.pid).children(recursive=True)
    [reader] = [each for each in helpers if each.name().startswith("mpitrace-symbol")]
    assert reader.uids().effective != 0, "debug information is read without root"
    job.advance_to("done")
    job.finish()

    wait_until(lambda: not list(node.spool.glob("*/81/.*.pending")), "the last save")
    [saved] = node.spool.glob("*/81/*.json")
    ranks = json.loads(run(["cat", saved], user=UNPRIVILEGED).stdout)["jobs"][0]["ranks"]
    figures = [(r["backend"], r["state"], r["functions"]["MPI_Barrier"]["calls"]) for r in ranks]
    assert figures == [("bpf", "finalized", 41)] * 2
    assert agent.stop(signal.SIGTERM).stderr.splitlines()[2:] == []


def test_no_return_probe_is_tried_on_ourselves_where_the_units_filter_makes_it_fatal(
    monkeypatch, cleanup
):
    require_root()
    monkeypatch.setattr(hazards, "seccomp_hazard", lambda pid: "a filter")
    attacher, tried = open_attacher(0), []
    cleanup.callback(attacher.close)
    attach = attacher.attach
    attacher.attach = lambda probes: tried.append(probes.kind) or attach(probes)
    costs = measure_costs(attacher)
    assert tried == ["entry"] and costs.on_return > 0


def test_systemd_is_told_that_the_agent_is_ready_and_alive(node, workdir):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(workdir / "notify"))
        systemd.settimeout(60)
        node.start_agent(env={"NOTIFY_SOCKET": workdir / "notify"})
        while systemd.recv(100) != b"READY=1":
            pass
        assert systemd.recv(100) == b"WATCHDOG=1"


def test_the_daemonset_matches_the_unit_and_the_image():
    _, daemonset = yaml.safe_load_all((DEPLOY / "kubernetes/daemonset.yaml").read_text())
    template = daemonset["spec"]["template"]
    [container] = template["spec"]["containers"]
    assert daemonset["spec"]["selector"]["matchLabels"] == template["metadata"]["labels"]
    assert template["spec"]["hostPID"]
    assert container["securityContext"]["capabilities"] == {
        "drop": ["ALL"],
        "add": UNIT_CAPABILITIES,
    }
    volumes = {volume["name"] for volume in template["spec"]["volumes"]}
    assert {mount["name"] for mount in container["volumeMounts"]} == volumes

    dockerfile = (DEPLOY / "Dockerfile").read_text()
    [port] = container["ports"]
    assert f"EXPOSE {port['containerPort']}\n" in dockerfile
    assert f"CMD {json.dumps(container['args'])}\n" in dockerfile
    [installer] = re.findall(r"^RUN /source/(.+)$", dockerfile, re.M)
    assert os.access(ROOT / shlex.split(installer)[0], os.X_OK)

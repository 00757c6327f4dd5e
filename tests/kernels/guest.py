"""Runs inside the emulator: starts the jobs of plan.json, traces them, and saves what came out.

Everything is slow there, so each job runs once, under all of its tracers at the same time.
"""

import json
import os
import sys
import time
from pathlib import Path

import psutil

from support.jobs import Job
from support.product import Attachment

PATIENCE = 600
started = time.monotonic()


def log(text):
    print(f"{time.monotonic() - started:6.1f} s  {text}", flush=True)


def run_round(jobs, tracers):
    options = {"cwd": "/tmp", "time_limit": PATIENCE}
    running = {
        name: Job(job["command"], ranks=job["ranks"], env=job["env"], **options)
        for name, job in jobs.items()
    }
    pids = {name: job.wait_at("ready", timeout=PATIENCE) for name, job in running.items()}
    log(f"started {list(jobs)}")
    attached = {
        name: Attachment(
            *(word for job in tracer["jobs"] for word in ("--pid", running[job].pid)),
            *("--backend", "bpf", "--overhead", "off", *tracer["flags"]),
            output=Path(f"/tmp/{name}.json"),
            prefix=tracer["prefix"],
            env=tracer["env"],
            **options,
        )
        for name, tracer in tracers.items()
    }
    for tracer in attached.values():
        tracer.wait_for_line("Tracing ", timeout=PATIENCE)
    log(f"attached {list(tracers)}")
    definitions = read_definitions()
    for name, job in running.items():
        if jobs[name]["is_interrupted"]:
            job.advance_to("done")
        else:
            job.finish()
    log("ran the jobs")
    results = {}
    for name, tracer in attached.items():
        is_interrupted = any(jobs[job]["is_interrupted"] for job in tracers[name]["jobs"])
        results[name] = {
            "descriptors": psutil.Process(tracer.pid).num_fds() if is_interrupted else None,
            "profile": tracer.profile() if is_interrupted else tracer.final_profile(),
            "report": tracer.stdout,
            "events": [line.split()[0] for line in definitions if f"_p{tracer.pid}_" in line],
            "pids": pids,
            "wall": {job: running[job].told("wall") for job in jobs if jobs[job]["tells_wall"]},
        }
    for job in running.values():
        job.finish()
    log("detached")
    return results


def read_definitions():
    script = "mount -t tracefs none /mnt && cat /mnt/uprobe_events"
    return os.popen(f"unshare --mount sh -c '{script}'").read().splitlines()


results = {"release": os.uname().release, "tracers": {}}
for each in json.loads(Path("plan.json").read_text()):
    results["tracers"] |= run_round(**each)
results["mounts"] = Path("/proc/mounts").read_text()
Path("results.json").write_text(json.dumps(results))
sys.stdout.flush()
os._exit(0)

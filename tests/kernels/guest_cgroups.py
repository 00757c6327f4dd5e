"""Runs inside the emulator: saves the surroundings of a process in a cgroup of version 2."""

import os
import subprocess
import sys
import time
from pathlib import Path

import msgspec

from mpitrace.capture.surroundings.reader import SurroundingsReader

os.system("mount -t cgroup2 none /sys/fs/cgroup")
job = Path("/sys/fs/cgroup/job_7")
(job / "step").mkdir(parents=True)
(job.parent / "cgroup.subtree_control").write_text("+cpu +memory +cpuset")
for name, value in {"cpu.max": "25000 100000", "memory.max": "32M", "cpuset.cpus": "1"}.items():
    (job / name).write_text(value)
# Reading more than the limit makes the kernel reclaim.
script = f"echo $$ > {job}/step/cgroup.procs; head -c 8M /dev/zero > /tmp/kept; echo; read go; "
script += f"cat {sys.argv[1]} > /dev/null; echo; "
script += "while :; do :; done"
process = subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
process.stdout.readline()
reader = SurroundingsReader()
reader.add(0, process.pid, "7.0")
process.stdin.close()
process.stdout.readline()
time.sleep(2)
reader.update(is_wanted=True)
process.kill()
Path("surroundings.json").write_bytes(msgspec.json.encode(reader.of(0)))

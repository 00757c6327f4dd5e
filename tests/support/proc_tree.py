"""A made-up /proc and /sys/fs/cgroup, in the formats of proc(5) and the kernel's cgroup guides."""

import shutil

from mpitrace.capture.surroundings.reader import SurroundingsReader

SECOND = 10**9
_MOUNTS = {
    1: "".join(
        f"3{n} 29 0:3{n} {{top}} /sys/fs/cgroup/{names} rw shared:{n} - cgroup cgroup rw,{names}\n"
        for n, names in enumerate(["cpuset", "cpu,cpuacct", "memory"])
    )
    + "34 29 0:34 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n",
    2: "30 24 0:26 {top} /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n",
}


def stat(pid, name="solver", state="R", parent=1, user=0, kernel=0, faults=(0, 0), **rest):
    """Times are seconds."""
    fields = dict.fromkeys(range(3, 53), 0) | {3: state, 4: parent, 10: faults[0], 12: faults[1]}
    fields |= {14: round(100 * user), 15: round(100 * kernel), 20: rest.get("threads", 1)}
    fields |= {22: rest.get("start", 500), 39: rest.get("processor", 0)}
    return f"{pid} ({name}) {' '.join(map(str, fields.values()))}\n"


def _status(cpus, resident_kib=1024, uid=0):
    return (
        f"Name:\tsolver\nUid:\t{uid}\t{uid}\t{uid}\t{uid}\nVmHWM:\t    4096 kB\n"
        f"VmRSS:\t{resident_kib:8} kB\nVmSwap:\t       8 kB\nCpus_allowed:\tff\n"
        f"Cpus_allowed_list:\t{cpus}\nMems_allowed:\t01\nMems_allowed_list:\t0\n"
    )


class ProcTree:
    """A node with four CPUs and 16 GiB, of which half is available."""

    def __init__(self, root, version=2, top="/"):
        self.root, self.version = root, version
        self.write("proc/self/mountinfo", _MOUNTS[version].format(top=top))
        self.write(
            "proc/meminfo", "MemTotal: 16777216 kB\nMemFree: 4 kB\nMemAvailable: 8388608 kB\n"
        )
        self.idle(0, 0, 0, 0)

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def idle(self, *seconds):
        lines = [f"cpu{n} 7 0 7 {round(100 * s)} 0 0 0 0 0 0\n" for n, s in enumerate(seconds)]
        self.write("proc/stat", f"cpu  9 0 9 99999 0 0 0 0 0 0\n{''.join(lines)}intr 1 2\n")

    def process(self, pid, threads=None, cpus="0", cgroup="/", io=(0, 0), uid=0, **figures):
        """`threads` is {tid: (seconds run, seconds queued[, CPUs])}."""
        shutil.rmtree(self.root / f"proc/{pid}/task", ignore_errors=True)
        threads = threads or {pid: (1, 0)}
        self.write(f"proc/{pid}/stat", stat(pid, threads=len(threads), **figures))
        self.write(f"proc/{pid}/status", _status(cpus, uid=uid))
        self.write(
            f"proc/{pid}/io", f"rchar: {io[0]}\nwchar: {io[1]}\nsyscr: 3\nsyscw: {io[1] // 4096}\n"
        )
        old = [f"3:cpuset:{cgroup}", f"2:cpu,cpuacct:{cgroup}", f"1:memory:{cgroup}", "0::/other"]
        self.write(
            f"proc/{pid}/cgroup", "\n".join(old if self.version == 1 else [f"0::{cgroup}"]) + "\n"
        )
        for tid, (ran, queued, *own) in threads.items():
            task = f"proc/{pid}/task/{tid}"
            self.write(f"{task}/schedstat", f"{round(ran * SECOND)} {round(queued * SECOND)} 17\n")
            self.write(f"{task}/stat", stat(tid, **figures))
            self.write(f"{task}/status", _status(own[0] if own else cpus))

    def descriptor(self, pid, number, path, offset, flags="0100001"):
        self.write(f"proc/{pid}/fdinfo/{number}", f"pos:\t{offset}\nflags:\t{flags}\nmnt_id:\t9\n")
        link = self.root / f"proc/{pid}/fd/{number}"
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(path)

    def _cgroup(self, controllers, cgroup, old, new):
        folder = f"sys/fs/cgroup/{controllers if self.version == 1 else ''}/{cgroup}"
        for name, text in (old if self.version == 1 else new).items():
            self.write(f"{folder}/{name}", f"{text}\n")

    def quota(self, cgroup, cpus, periods=0, seconds=0):
        quota, head = cpus and round(cpus * 50_000), f"nr_periods 999\nnr_throttled {periods}\n"
        old = {"cpu.cfs_quota_us": quota or -1, "cpu.cfs_period_us": 50_000}
        old["cpu.stat"] = f"{head}throttled_time {round(seconds * SECOND)}"
        new = {"cpu.max": f"{quota or 'max'} 50000"}
        new["cpu.stat"] = f"usage_usec 5\n{head}throttled_usec {round(seconds * 1e6)}"
        self._cgroup("cpu,cpuacct", cgroup, old, new)

    def memory(self, cgroup, limit, anonymous, shared=0, hits=0, stall_seconds=0, high="max"):
        old = {
            "memory.limit_in_bytes": limit or 9223372036854771712,
            "memory.stat": f"rss 1\nshmem 1\ntotal_rss {anonymous}\ntotal_shmem {shared}",
            "memory.failcnt": hits,
        }
        pressure = "avg10=0.00 avg60=0.00 avg300=0.00 total="
        new = {
            "memory.max": limit or "max",
            "memory.high": high,
            "memory.stat": f"anon {anonymous}\nfile 99999\nshmem {shared}\nanon_thp 1",
            "memory.events": f"low 0\nhigh 0\nmax {hits}\noom 0\noom_kill 0",
            "memory.pressure": f"some {pressure}{round(stall_seconds * 1e6)}\nfull {pressure}1",
        }
        self._cgroup("memory", cgroup, old, new)

    def cpuset(self, cgroup, cpus):
        self._cgroup(
            "cpuset", cgroup, {"cpuset.effective_cpus": cpus}, {"cpuset.cpus.effective": cpus}
        )


class WatchedNode(ProcTree):
    """Its rank has the PID 100."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.now = 1000 * SECOND
        self.reader = SurroundingsReader(self.root, lambda: self.now)

    def watch(self, pid=100, launch="7.0", **options):
        self.reader.add(pid, pid, launch, **options)

    def after(self, seconds):
        self.now += round(seconds * SECOND)
        self.reader.update(is_wanted=True)
        return self.reader.of(100)

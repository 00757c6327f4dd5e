"""How right call paths are, and how much larger they make a profile.

As root: paths.py [--rounds N] [--ways WAY...] [--before MPITRACE] [accuracy|size]...

`size` compares with the `mpitrace` command of an installation that has no call paths.
"""

import argparse
import json
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from common import MPI, Scorecard

from support import workloads
from support.jobs import Job
from support.mpis import OPENMPI4
from support.paths import ROOT
from support.processes import Process, run
from support.product import mpitrace_command, ranks_of
from support.programs import build
from support.prometheus import free_address, wait_until_traced

# The flags of `attach`, or None for `run`.
WAYS = {
    "run": None,
    "attach": ["--backend", "bpf"],
    "uretprobes": ["--backend", "bpf", "--returns", "on"],
    "sample": ["--backend", "sample"],
}
PHASES = ["dynamics", "radiation", "chemistry", "refine", "output"]
STEPS_IN_10_SECONDS = 500
TIME_LIMIT = 900


@contextmanager
def traced(mpitrace, way, mpi, command, ranks, saved, address="0"):
    """Gives the job. Its profile is in `saved` afterwards."""
    launcher = mpi.command(*command, ranks=ranks)
    options = {"ranks": ranks, "env": mpi.env, "cwd": saved.parent, "time_limit": TIME_LIMIT}
    if WAYS[way] is None:
        prefix = [mpitrace, "run", "--listen", address, "--output-dir", saved, "--"]
        with Job([*prefix, *launcher], **options) as job:
            yield job
        return
    gate = saved.with_name("gate")
    run(["mkfifo", gate])
    with Job(["sh", "-c", 'read go < "$0"; exec "$@"', gate, *launcher], **options) as job:
        flags = [*WAYS[way], "--pid", job.pid, "--listen", address, "--output", saved]
        with Process([mpitrace, "attach", *flags], time_limit=TIME_LIMIT) as tracer:
            tracer.wait_for_line("Tracing ")
            gate.write_text("go\n")
            yield job
            tracer.wait()


def as_json(mpitrace, saved):
    return run([mpitrace, "report", saved, "--format", "json"]).stdout


def phase_seconds(document, rank):
    """By the names under which the program tells its own timers."""
    seconds = Counter()
    for path in (path for path in rank["paths"] if path["stack"] is not None):
        names = {document["frames"][at]["function"] for at in document["stacks"][path["stack"]]}
        for phase in names.intersection(PHASES) if "main" in names else ():
            seconds[f"{phase}-{'wait' if path['function'] else 'work'}"] += path["seconds"]
    return seconds


def worst_error(way):
    """In points of a rank's time, over both ranks' waits and work in each phase."""
    command = [
        build(MPI, ROOT / "tests/conformance/programs/shared_wrapper.c"),
        STEPS_IN_10_SECONDS,
    ]
    names = [f"{phase}-{kind}" for phase in PHASES for kind in ("wait", "work")]
    with tempfile.TemporaryDirectory() as folder:
        saved, address = Path(folder, "profile"), free_address()
        with traced(mpitrace_command(), way, MPI, command, 2, saved, address) as job:
            wait_until_traced(address, job.wait_at("ready"))
            job.advance_to("done")
            timers = {name: job.told(name) for name in names}
            job.finish()
        document = json.loads(as_json(mpitrace_command(), saved))
    errors = []
    for rank in ranks_of(document):
        own = {name: timers[name][rank["pid"]] for name in names}
        found = phase_seconds(document, rank)
        errors += [abs(found[name] - own[name]) / sum(own.values()) for name in names]
    return 100 * max(errors)


def accuracy(card, rounds, ways, **_):
    for way in ways:
        card.show(f"{way}: worst path", [worst_error(way) for _ in range(rounds)], "pt", 3)


def profile_bytes(mpitrace, way, ranks, steps):
    """Of the whole file, and of its ranks without the tables that they share."""
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "profile")
        with traced(mpitrace, way, OPENMPI4, workloads.lammps(folder, steps), ranks, saved) as job:
            job.wait(timeout=TIME_LIMIT)
        text = as_json(mpitrace, saved)
    found = ranks_of(json.loads(text))
    assert len(found) == ranks
    return len(text), len(json.dumps(found, separators=(",", ":")))


def size(card, ways, before, **_):
    """Ranks that share cores get few samples. Two with a core each show how large one can get."""
    for way in ways if before else ():
        for label, ranks, steps, part in (("128 ranks", 128, 500, 0), ("a rank", 2, 50_000, 1)):
            old, new = (
                profile_bytes(mpitrace, way, ranks, steps)[part]
                for mpitrace in (before, mpitrace_command())
            )
            card.show(f"{way}: {label} of LAMMPS, over {old / 1e3:,.0f} KB", new / old, "x", 3)


def main():
    parts = {"accuracy": accuracy, "size": size}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--before", type=Path)
    options = vars(parser.parse_args())
    card = Scorecard()
    for name in options.pop("parts"):
        parts[name](card, **options)
    card.exit()


if __name__ == "__main__":
    main()

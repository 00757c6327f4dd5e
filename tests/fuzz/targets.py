"""A target takes any bytes, and raises only if it has found a fault. Its seeds are sound."""

import contextlib
import io
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import click
import numpy as np
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from fuzz import binaries, surroundings
from fuzz.flight import flight_sections
from fuzz.scratch import scratch_file, strictly
from mpitrace.agent import ownership, slurm_proof, spool
from mpitrace.analysis.diagnose import diagnose
from mpitrace.analysis.stack_tree import stack_tree
from mpitrace.capture.inspection.mounts import mount_at
from mpitrace.capture.recorder import backend, relink
from mpitrace.capture.recorder.folder import load_with_tables
from mpitrace.capture.recorder.table import HEADER, LAYOUT
from mpitrace.cli import agent
from mpitrace.cli._config import read_defaults
from mpitrace.errors import MpitraceError, ProfileError
from mpitrace.launch import preload
from mpitrace.monitor.news import parse_news
from mpitrace.output.encoding import encode
from mpitrace.output.folded import folded_lines
from mpitrace.output.notes import sentence
from mpitrace.output.prometheus import ProfileCollector
from mpitrace.output.spreadsheet import write_csv
from mpitrace.output.stack_tree import stacks_text
from mpitrace.output.text import report
from mpitrace.profile.decoding import Decoder
from mpitrace.profile.merge import merge
from mpitrace.profile.outline import check_opening
from mpitrace.stacks.names import readable_name
from mpitrace.target import identity, procfs
from mpitrace.target.invocation import invocation_of
from mpitrace.trace import spool as trace_spool
from mpitrace.trace.printer import Printer
from mpitrace.trace.spool_folder import SpoolFolder
from mpitrace.trace.spools import Spools
from support import collectives, tables
from support.paths import ROOT


class Target(NamedTuple):
    run: Callable[[bytes], None]
    seeds: Callable[[], list[bytes]]


def proc_text(data):
    """The kernel writes the frame, and a process chooses its name, its paths and its groups."""
    text = data.decode(errors="replace").replace("\0", "")
    name, path = text[:15], "/" + text.replace("\n", "\\012")
    numbers = " ".join(map(str, range(4, 53)))
    files = {
        "stat": f"7 ({name}) S {numbers}\n",
        "status": "Name:\t" + name.replace("\n", "\\n") + "\nUid:\t1000\t0\t0\t0\n",
        "maps": f"1000-2000 r-xp 3000 08:01 11   {path}\n3000-4000 rw-s 0000 00:05 12   {path}\n",
    }
    with mock.patch.object(procfs, "read_text", lambda _, file: files[file]):
        stat = procfs.read_stat(7)
        assert (stat.name, stat.state, stat.parent, stat.key) == (name, "S", 4, (7, 22))
        assert procfs.status_number(7, "Uid") == 1000
        assert [mapping[:4] for mapping in procfs.read_mappings(7)] == [
            (0x1000, 0x2000, 0x3000, 11)
        ]
        table = backend._find_table(7)
        assert table is None or (table.inode, Path(table.path).parent) == (12, Path("/dev/shm"))
    assert slurm_proof.job_of_groups(f"0::/user.slice{path}\n") is None


def environment(data):
    """Two users who claim the same get different names, which choose no path."""
    with mock.patch.object(procfs, "read_text", lambda *_: data.decode(errors="replace")):
        variables, arguments = procfs.read_environment(7), procfs.read_arguments(7)
    claimed = identity.identify(variables, identity.hydra_control_port([arguments]), "n1-7-22")
    identity.was_launched_as_rank(variables)
    kept = invocation_of("\0".join(arguments), variables, None)
    assert len(" ".join(kept.arguments)) < 3000 and "PMI_RANK" not in kept.variables
    owners, worlds = ownership.Ownership(), identity.Worlds()
    with (
        mock.patch.object(ownership, "slurm_job", lambda pid: None),
        mock.patch.object(procfs, "all_pids", set),
    ):
        first, second = (
            worlds.admit(owners.rename(mock.Mock(identity=claimed, uid=uid)), uid) for uid in (1, 2)
        )
    assert first.job_id != second.job_id and first.launch != second.launch
    for name in map(spool.file_name, (first.job_id, second.launch)):
        assert name and name[0] != "." and "/" not in name and len(name.encode()) < 120


def environment_seeds():
    launchers = [
        "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE=7 "
        "OMPI_MCA_orte_precondition_transports=k",
        "PMI_RANK=1 PMI_SIZE=2 PMI_SPAWNED=1 --control-port n1:4000 I_MPI_HYDRA_UUID=",
        "SLURM_JOB_ID=48~2 SLURM_STEP_ID=0 SLURM_PROCID=3 SLURM_RESTART_COUNT=1",
        "FLUX_JOB_ID=ƒ+1 FLUX_TASK_RANK=0 PALS_APID=a PALS_RANKID=1 PBS_JOBID=9.pbs",
        "solver --token t db://me:word@host OMP_NUM_THREADS=4",
    ]
    return [line.replace(" ", "\0").encode() for line in launchers]


def _worded(profile):
    """A saved note keeps its code and its sentence, but not the details."""
    return [
        (
            replace(job, ranks=()),
            replace(rank, notes=tuple((note.code, sentence(note)) for note in rank.notes)),
        )
        for job, rank in profile.each_rank()
    ]


def _use(profile):
    """What has been read can be saved, read again, shown and judged."""
    copy = Decoder().decode("".join(encode(profile)).encode(), "copy")
    assert (len(copy.jobs), _worded(copy)) == (len(profile.jobs), _worded(profile))
    assert "\x1b]" not in "".join(report(profile, 100))
    assert "\x1b]" not in "".join(stacks_text(list(map(stack_tree, profile.jobs)), 100))
    assert all(re.fullmatch(r"[^\n]+ \d+\n", line) for line in folded_lines(profile))
    write_csv(profile, io.StringIO())
    diagnose(profile)


def profile_file(data):
    try:
        check_opening(data, "file")
        profile = merge([Decoder().decode(data, "file")])
    except ProfileError:
        with contextlib.suppress(ProfileError):
            Decoder(totals_only=True).decode(data, "file")
        return
    totals = merge([Decoder(totals_only=True).decode(data, "file")])
    assert [job.launch for job in totals.jobs] == [job.launch for job in profile.jobs]
    list(report(totals, 100))
    with strictly():
        _use(profile)


def profile_seeds():
    """A rank at a time, so that few bytes are spent on each try."""
    whole = Decoder().decode((ROOT / "tests/profile/every-field.json").read_bytes(), "sample")
    jobs = [replace(job, ranks=(rank,)) for job, rank in whole.each_rank()] + list(whole.jobs)
    work = np.eye(2).repeat(2, axis=1)
    waiting = collectives.ranks_in([collectives.loop("MPI_Barrier", 7, work, 0.1)], 2, 4.4)
    jobs.append(replace(jobs[0], size=2, ranks=tuple(waiting)))
    return ["".join(encode(replace(whole, jobs=(job,)))).encode() for job in jobs]


def native_table(data):
    try:
        with strictly():
            profile = load_with_tables([scratch_file("mpitrace.table", data).parent])
    except ProfileError:
        return
    _use(profile)
    metrics = generate_latest(ProfileCollector(lambda: profile)).decode()
    assert list(text_string_to_metric_families(metrics))


def _released_table(folder="version_1"):
    [path] = (ROOT / "tests/run" / folder).iterdir()
    # Its files are not to be found, since reading them would take most of the time.
    return bytearray(re.sub(rb"/(usr|var|lib)/", b"/nil/", path.read_bytes()))


def table_seeds():
    """All but the first two have a record in every section, and a call in flight."""
    node_file = next((ROOT / "tests/run/node_file_1").iterdir()).read_bytes()
    first = _released_table("version_1_in_flight")
    current = tables.with_sections(first, tables.sections_of(first))
    text = np.frombuffer(b"OMP_PLACES=cores\0\0solver\0--token\0t".ljust(64, b"\0"), np.uint8)
    durations = np.array([[n, 1000 + n, 0, 1] for n in range(130)], np.uint64).view(np.uint8)
    # A blank log shows that the flight recorder was on.
    added = {8: np.zeros((1, 8), np.uint8), 31: text[None], 32: durations}
    timed = tables.with_sections(first, tables.sections_of(first) | added)
    fault = {"kind": 1, "number": 11, "signal_code": 1, "address": 24, "unix_ns": 1 << 60}
    records = {
        23: np.concatenate(
            [_record(LAYOUT.structures["mpitrace_failure"], flags=n, **fault) for n in (1, 4)]
        ),
        24: _record(LAYOUT.structures["mpitrace_outcome"], flags=3, wait_status=11),
    }
    endings = {kind: each.view(np.uint8).reshape(len(each), -1) for kind, each in records.items()}
    seeds = [
        node_file,
        _released_table(),
        first,
        current,
        timed,
        tables.with_sections(first, tables.sections_of(first) | endings),
        tables.from_a_later_release(first),
    ]
    return list(map(bytes, seeds))


def table_directory(data):
    """The bytes replace a sound table's directory, which damage to a whole table seldom hits."""
    table = bytearray(table_seeds()[-1])
    directory = data[: tables.HEAD_BYTES - HEADER.itemsize]
    table[HEADER.itemsize : HEADER.itemsize + len(directory)] = directory
    native_table(table)


def flight_seeds():
    sections = flight_sections(_released_table("version_1_in_flight"))
    return [b"".join(rows.tobytes() for rows in sections.values())]


def with_flight_record(data):
    """The bytes replace the flight recorder's sections in a sound table."""
    first = _released_table("version_1_in_flight")
    table = tables.with_sections(first, tables.sections_of(first) | flight_sections(first))
    size = len(flight_seeds()[0])
    return table[:-size] + data[:size].ljust(size, b"\0")


def _record(dtype, **fields):
    record = np.zeros(1, dtype)
    for name, value in fields.items():
        record[name] = value
    return record


def spooled_calls(data):
    folder = scratch_file(f"{0:016}.0.spool", data).parent
    (folder / f"{0:016}.done").touch()
    printers = [Printer(format, lambda text: None) for format in ("text", "json")]
    with strictly(), contextlib.closing(Spools(SpoolFolder(folder), ())) as spools:
        while True:
            batches, before = spools.read(job_is_over=True)
            for printer in printers:
                printer.print(batches, before)
            if spools.are_all_read:
                break
    for printer in printers:
        printer.finish()


def spool_seeds():
    layout = trace_spool.LAYOUT
    types = {**LAYOUT.structures, **layout.structures}
    name = np.frombuffer(b"MPI_Send".ljust(96, b"\0"), np.uint8)
    parts = {
        "TABLE": np.frombuffer(_released_table(), HEADER, 1),
        "FUNCTIONS": _record(types["mpitrace_table_function"], name=name),
        "SITES": _record(types["mpitrace_trace_site"], return_address=4096),
        "CALLS": _record(types["mpitrace_trace_call"], entered_at=1100, ended_at=1200, tid=7),
        "IN_FLIGHT": _record(types["mpitrace_trace_frame"], entered_at=1300, return_address=4096),
        "WHOLE": np.zeros(0),
    }
    data = b""
    for step, (kind, body) in enumerate(parts.items(), 1):
        chunk = _record(
            types["mpitrace_chunk"],
            version=layout.constants["MPITRACE_TRACE_VERSION"],
            kind=layout.constants[f"MPITRACE_CHUNK_{kind}"],
            bytes=body.nbytes,
            timestamp=1000 * step,
            until=1000 * step,
            unix_ns=18 * 10**17 + 1000 * step,
        )
        data += chunk.tobytes() + body.tobytes()
    return [data]


def command_line(data):
    """Whatever follows the program is the program's own, and is left as it is."""
    words = os.fsdecode(data).replace("\0", "").split(" ")
    own = ["/bin/true", "-x", "LD_PRELOAD=a.so", "--export=NONE", "-genvnone"]
    amended, _ = preload.with_recorder(words, {"SLURM_EXPORT_ENV": words[0]}, "run", None, ())
    assert len(amended) >= len(words)
    assert preload.with_recorder(["mpirun", *own], {}, "run", None, ())[0][1:] == own
    words = [word for word in words if not word.startswith("@")]
    assert "-s" not in relink.keeping_symbols(words)
    relink.output_of(words)


def command_seeds():
    return [
        b"env LD_PRELOAD=a.so mpirun -x LD_PRELOAD=b.so --mca btl self -n 2 true : -n 1 true -x",
        b"mpiexec -genv LD_PRELOAD a.so -genvlist A,B -envnone -f true true",
        b"srun --export=NONE,LD_PRELOAD=a.so --export ALL -J true true",
        b"srun -lJ a --exp=ALL,LD_PRELOAD=a.so true : -n2 true",
        b"mpirun --mca mca_base_env_list A;LD_PRELOAD=a.so --tune a,b --app c -genv=A b true",
        b"mpicc -s -Wl,-s,-z,now -Xlinker --strip-all -oout --output=a -o b main.c",
    ]


def symbol_name(data):
    symbol, _, file = data.decode(errors="replace").partition("\n")
    assert len(readable_name(symbol, file or None)) <= len(symbol)


def settings_file(data):
    with contextlib.suppress(MpitraceError):
        read_defaults(click.Context(agent.command), scratch_file("agent.toml", data))


def mount_table(data):
    found = mount_at("/scratch/my run/out", data.decode(errors="replace"))
    assert found is None or "/scratch/my run/out".startswith(found.path.rstrip("/"))


def node_news(data):
    news = parse_news(data[:128])
    assert news is None or (min(news) >= 0 and data[:128].endswith(b"\n"))


TARGETS = {
    "elf": Target(binaries.elf_file, binaries.elf_seeds),
    "exits": Target(binaries.function_exits, binaries.exits_seeds),
    "flow": Target(binaries.argument_flow, binaries.flow_seeds),
    "prologue": Target(
        binaries.first_instructions,
        lambda: [
            bytes.fromhex("f30f1efa 4889f8 4883ec18 b801000000 803d0000000001 4157"),
            bytes.fromhex("48897c2408 8d4c2404 4881ec00010000 55"),
            bytes.fromhex("f30f1efa f2ff2500000000 e900000000"),
        ],
    ),
    "proc": Target(
        proc_text, lambda: [b"a) Z 1\nUid:\t0", b"dev/shm/mpitrace.1.site.ab (deleted)"]
    ),
    "environment": Target(environment, environment_seeds),
    "profile": Target(profile_file, profile_seeds),
    "table": Target(native_table, table_seeds),
    "directory": Target(
        table_directory, lambda: [tables.directory_of(table_seeds()[-1]).tobytes()]
    ),
    "usage": Target(surroundings.record, surroundings.record_seeds),
    "flight": Target(lambda data: native_table(with_flight_record(data)), flight_seeds),
    "spool": Target(spooled_calls, spool_seeds),
    "command": Target(command_line, command_seeds),
    "symbol": Target(
        symbol_name,
        lambda: [b"int a::b<c (*)(int)>(d[abi:e]) const [clone .cold]", b"__m_MOD_f.part.0\na.f90"],
    ),
    "literals": Target(binaries.string_literals, lambda: [b"\0MPI_Bcast\0no MPI_Send here\0"]),
    "mounts": Target(mount_table, lambda: [rb"23 22 0:41 / /scratch/my\040run rw - nfs4 a:/b rw"]),
    "news": Target(node_news, lambda: [b"7 12000 1 4711 128\n"]),
    "settings": Target(settings_file, lambda: [(ROOT / "deploy/agent.toml").read_bytes()]),
}

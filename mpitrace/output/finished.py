"""The list of finished jobs, for `ps --finished`."""

import time
from collections.abc import Sequence
from typing import Any

from mpitrace.analysis.conclusion import conclude
from mpitrace.analysis.result import JobDiagnosis
from mpitrace.output.findings.job import summary
from mpitrace.output.table import Column, table
from mpitrace.output.wording import duration, printable, run_list, runs

_COLUMNS = [
    Column("Job", text=True),
    Column("Launch", text=True, expendable=3),
    Column("User", text=True, expendable=4),
    Column("Ended", expendable=1),
    Column("Traced", expendable=5),
    Column("Ranks", expendable=2),
    Column("Command", text=True),
    Column("Verdict", text=True),
    Column("Cause", text=True),
]


def describe(result: JobDiagnosis) -> dict[str, Any]:
    job, conclusion = result.job, conclude(result)
    withheld = "the cause may lie with ranks that were not seen"
    return {
        "job_id": job.job_id,
        "launch": job.launch,
        "size": job.size,
        "ranks_seen": len(job.ranks),
        "user": job.ranks[0].user,
        "commands": list(dict.fromkeys(rank.command for rank in job.ranks if rank.command)),
        "started_at": min(filter(None, (rank.started_at for rank in job.ranks)), default=None),
        "ended_at": max(filter(None, (rank.ended_at for rank in job.ranks)), default=None),
        "verdict": conclusion.verdict,
        "kind": conclusion.kind or None,
        "culprits": result.findings[0].culprit_numbers if conclusion.culprit else [],
        "partial": result.is_partial,
        "summary": withheld if conclusion.is_withheld else summary(result),
    }


def listing(jobs: Sequence[dict[str, Any]], width: int) -> list[str]:
    return table(_COLUMNS, [list(map(printable, _row(job))) for job in jobs], width)


def _row(job: dict[str, Any]) -> list[str]:
    start, end, culprits = job["started_at"], job["ended_at"], job["culprits"]
    numbers = run_list(runs(each for each in culprits if each is not None))
    who = f", rank{'s' * (len(culprits) > 1)} {numbers}" if numbers else ""
    return [
        job["job_id"],
        "same" if job["launch"] == job["job_id"] else job["launch"],
        job["user"] or "?",
        time.strftime("%Y-%m-%d %H:%M", time.localtime(end)) if end else "?",
        duration(end - start if start and end else None),
        f"{job['ranks_seen']} of {job['size'] or '?'}",
        ", ".join(job["commands"]),
        job["verdict"] + " (partial)" * job["partial"],
        f"{job['kind']}{who}" if job["kind"] else "",
    ]

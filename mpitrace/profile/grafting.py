"""Joins one copy of a rank's figures to where another copy saw it stand."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from mpitrace.profile.model import Call, Job, Profile, Rank, Thread
from mpitrace.profile.notes import has_note


def grafted(rank: Rank, seen: Rank) -> Rank:
    """Operations refer to communicators by index, so all that has any comes from the evidence."""
    since = max((rank.ended_at or 0.0) - (seen.ended_at or 0.0), 0.0)
    sampled = {thread.id: thread for thread in rank.threads if thread.stack}

    def aged(call: Call | None) -> Call | None:
        return replace(call, seconds=call.seconds + since) if call and call.seconds else call

    def thread(each: Thread) -> Thread:
        # The sampler's stack is the later, and it has more ways to get one.
        later = sampled.get(each.id, each)
        return replace(
            each, call=aged(each.call), stack=later.stack, is_programs_own=later.is_programs_own
        )

    return replace(
        rank,
        coverage=replace(
            rank.coverage, has_stacks=rank.coverage.has_stacks or seen.coverage.has_stacks
        ),
        inspection=seen.inspection,
        threads=tuple(map(thread, seen.threads)),
        current_call=aged(seen.current_call),
        last_call=seen.last_call,
        last_progress_at=seen.last_progress_at,
        communicators=seen.communicators,
        flight=seen.flight,
        unexpected=seen.unexpected,
        has_all_unexpected=seen.has_all_unexpected,
        epochs=seen.epochs,
    )


def brought_up_to(fuller: Rank, later: Rank) -> Rank:
    """Only the later one knows where the rank stands, or how it ended. Its calls are left out."""
    coverage = replace(fuller.coverage, has_gaps=True)
    figures = replace(fuller, coverage=coverage, threads=(), ended_at=later.ended_at)
    return replace(
        grafted(figures, later),
        ending=later.ending,
        exception=later.exception,
        stalled_seconds=later.stalled_seconds,
    )


def with_later_looks(merged: Profile, parts: Iterable[Profile]) -> Profile:
    """A short look at a rank that has since hung or died must not be lost to a long profile."""
    if not has_note(merged.warnings, "duplicate_ranks"):
        return merged
    copies: defaultdict[object, list[Rank]] = defaultdict(list)
    for job, rank in (each for part in parts for each in part.each_rank()):
        copies[_process(job, rank)].append(rank)

    def updated(job: Job, fullest: Rank) -> Rank:
        # Of several that end together, `max` gives the first.
        latest = max(fullest, *copies[_process(job, fullest)], key=lambda r: r.ended_at or 0.0)
        is_news = latest is not fullest and (latest.inspection or latest.state == "died")
        return brought_up_to(fullest, latest) if is_news else fullest

    jobs = (replace(job, ranks=tuple(updated(job, r) for r in job.ranks)) for job in merged.jobs)
    return replace(merged, jobs=tuple(jobs))


def _process(job: Job, rank: Rank) -> object:
    return job.job_id, job.launch, rank.rank, rank.host, rank.pid

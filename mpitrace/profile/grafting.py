"""Joins one copy of a rank's figures to where another copy saw it stand."""

from dataclasses import replace

from mpitrace.profile.model import Call, Rank, Thread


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

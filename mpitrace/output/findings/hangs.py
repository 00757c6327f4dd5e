"""An entry for each finding about a stall. `job.evidence` adds what the other ranks do."""

from mpitrace.analysis.hangs.blocked_rank import BlockedRank
from mpitrace.analysis.hangs.collective_mismatch import CollectiveMismatch
from mpitrace.analysis.hangs.dead_rank import DeadRank
from mpitrace.analysis.hangs.endless_polling import EndlessPolling
from mpitrace.analysis.hangs.long_call import LongCall
from mpitrace.analysis.hangs.missing_rank import MissingRank
from mpitrace.analysis.hangs.point_to_point_deadlock import PointToPointDeadlock
from mpitrace.analysis.hangs.serial_phase import SerialPhase
from mpitrace.analysis.hangs.spinning_rank import SpinningRank
from mpitrace.analysis.hangs.stopped_rank import StoppedRank
from mpitrace.analysis.hangs.unseen_ranks import UnseenRanks
from mpitrace.analysis.hangs.wait_cycle import WaitCycle
from mpitrace.analysis.stall import Hang
from mpitrace.output.findings import outside, phrases
from mpitrace.output.findings.phrases import Words, and_others_wait, culprit_lines, subject, words
from mpitrace.output.wording import plural, rank_list, run_list

_SENDS_FIRST = "a large MPI_Send waits for its receive: use MPI_Sendrecv, or post MPI_Irecv first"


def _accusing(hang: Hang, cause: str, advice: str, heading: str = "Culprit") -> Words:
    summary = cause + and_others_wait(len(hang.stall.waiters))
    return Words(summary, advice, culprit_lines(hang.accused, heading))


@words.register
def _dead_rank(hang: DeadRank) -> Words:
    cause = f"{subject(hang.culprits, 'has', 'have')} ended without MPI_Finalize"
    advice = "end the job; look for the cause in its output and in `dmesg` on"
    return _accusing(hang, cause, f"{advice} {hang.culprits[0].host}")


@words.register
def _missing_rank(hang: MissingRank) -> Words:
    count, hosts = hang.count, hang.hosts
    named = f"rank{'s' * (count > 1)} {run_list(hang.numbers)}"
    who = named if hang.numbers else plural(count, "rank")
    nodes = hosts[0] if len(hosts) == 1 else plural(len(hosts), "node")
    return Words(
        f"{who} {'has' if count == 1 else 'have'} no process{and_others_wait(len(hang.waiting))}",
        f"look for the cause in the job's output and in `dmesg` on {hosts[0]}",
        [("Culprit", f"{who}: placed on {nodes}, where no such process has MPI loaded")],
    )


@words.register
def _stopped_rank(hang: StoppedRank) -> Words:
    first = hang.culprits[0]
    if not hang.bystanders:
        advice = "resume the job; if the scheduler suspended it, it goes on by itself"
    elif hang.accused[0].is_debugged:
        advice = f"let it go on in the debugger: see TracerPid in /proc/{first.pid}/status"
    else:
        advice = f"resume it with `kill -CONT {first.pid}` on {first.host}"
    return _accusing(hang, f"{subject(hang.culprits, 'is', 'are')} stopped", advice)


@words.register
def _spinning_rank(hang: SpinningRank) -> Words:
    cause = f"{subject(hang.culprits, 'spins in its', 'spin in their')} own code"
    advice = "read that loop's condition: what should change it, and why has that not happened?"
    summary, _, lines = _accusing(hang, cause, advice)
    repeats = "it keeps coming back to the same registers and the same stack"
    return Words(
        summary, advice, [*lines, ("Evidence", repeats), *outside.step_lines(hang.accused[0])]
    )


@words.register
def _serial_phase(hang: SerialPhase) -> Words:
    kinds = {activity.kind for activity in hang.accused}
    what = "outside MPI" if len(kinds) > 1 or "outside" in kinds else min(kinds)
    host = hang.culprits[0].host
    advice = "look again later, or with a longer --duration; if it is a phase, share that work"
    if "outside" in kinds:
        advice = f"on {host}, `mpitrace diagnose` on the running job shows its stack"
    cause = f"{subject(hang.culprits, 'is', 'are')} still {what}"
    summary, _, lines = _accusing(hang, cause, advice, "Busy")
    return Words(summary, advice, [*lines, *outside.step_lines(hang.accused[0])])


@words.register
def _blocked_rank(hang: BlockedRank) -> Words:
    cause = f"{subject(hang.culprits, 'is', 'are')} blocked outside MPI"
    cause = phrases.wait_for_child(hang.culprits, hang.child) if hang.child else cause
    summary, advice, lines = _accusing(hang, cause, outside.unblocking(hang.accused[0]))
    return Words(summary, advice, [*lines, *outside.holder_lines(hang.accused[0], hang.stall.job)])


@words.register
def _unseen_ranks(hang: UnseenRanks) -> Words:
    if hang.stall.unseen:
        what = f"{plural(hang.stall.unseen, 'rank')} of the job"
        advice = "look at the whole job: `mpitrace diagnose --job ID`, or its launcher's --pid"
    else:
        what = f"what {subject(hang.stall.of('unknown'), 'does', 'do')}"
        advice = "run `mpitrace diagnose` on the live job, as root and with a longer --duration"
    return Words(f"no progress was seen, and {what} could not be seen", advice)


@words.register
def _long_call(hang: LongCall) -> Words:
    if hang.reason == "uncounted":
        return Words(
            "the ranks were in the same calls whenever they were sampled",
            "to count calls, diagnose as root, or start the job with `mpitrace run`",
        )
    summaries = {
        "moving_data": f"{subject(hang.stall.of('moving data'), 'is', 'are')} at work inside MPI",
        "starting": "the job is still starting: every rank is in MPI_Init",
        "ending": "the job is ending: every rank has reached MPI_Finalize",
        "io": "the ranks wait for MPI-IO",
        "same_call": f"every rank is in the same {hang.stall.activities[0].function}",
    }
    return Words(
        summaries[hang.reason],
        "look again with a longer --duration; if nothing moves, check the network and the "
        "calls' communicators and counts",
    )


@words.register
def _endless_polling(hang: EndlessPolling) -> Words:
    return Words(
        f"{subject(hang.stall.of('polling'), 'polls', 'poll')} for something that does not come",
        "find the send that should match the request or probe: its peer, tag and communicator",
        culprit_lines(hang.accused),
    )


@words.register
def _collective_mismatch(hang: CollectiveMismatch) -> Words:
    call = hang.usual_call or "point-to-point calls"
    where = "elsewhere in the code" if hang.by_place else f"not in {call}"
    odd = f"{subject(hang.culprits, 'is', 'are')} {where}, unlike the other"
    return Words(
        f"{odd} {len(hang.bystanders):,}"
        if hang.culprits
        else "the ranks wait in calls that do not match",
        "look for a branch or an early exit by which ranks skip a call that the others make",
        culprit_lines(hang.accused) + phrases.peer_lines(hang.accused or hang.stall.waiters),
    )


@words.register
def _point_to_point_deadlock(hang: PointToPointDeadlock) -> Words:
    waiters = hang.stall.waiters
    if hang.has_pair:
        advice = "a send and a receive agree in ranks and tag: check their communicators"
    elif all(activity.function == "MPI_Send" for activity in waiters):
        advice = _SENDS_FIRST
    else:
        advice = "check that each receive has a send before it, with the same tag and communicator"
    return Words(
        "every rank waits for another, and none can go on", advice, phrases.peer_lines(waiters)
    )


@words.register
def _wait_cycle(hang: WaitCycle) -> Words:
    cycle, ranks = hang.cycle, rank_list(hang.culprits)
    verb = "seem to wait" if "pending_transfer" in hang.unknowns else "wait"
    summary = f"{ranks} {verb} for each other in a cycle, {phrases.chain(cycle)}"
    directions = {wait.transfer.direction for wait in cycle}
    if directions == {"send"}:
        advice = _SENDS_FIRST
    elif directions == {"receive"}:
        advice = "one of them must send before it waits: use MPI_Sendrecv, or MPI_Isend first"
    elif len(cycle) == 2:
        advice = "the send and the receive have different tags: make them agree"
    else:
        advice = "give each send and receive its counterpart, in the same order on both ranks"
    lines = [("Cycle", step) for step in phrases.cycle_steps(cycle)]
    return Words(summary if len(cycle) > 1 else f"{ranks} waits for itself", advice, lines)

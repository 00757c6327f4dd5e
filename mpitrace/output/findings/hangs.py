"""An entry for each stall that a rank's own state explains. `job.evidence` adds the other ranks."""

from mpitrace.analysis.hangs.blocked_rank import BlockedRank
from mpitrace.analysis.hangs.dead_rank import DeadRank
from mpitrace.analysis.hangs.exception import RaisedBeforeCollective, RaisedBeforeMessage
from mpitrace.analysis.hangs.long_call import LongCall
from mpitrace.analysis.hangs.lost_node import LostNode
from mpitrace.analysis.hangs.missing_rank import MissingRank
from mpitrace.analysis.hangs.serial_phase import SerialPhase
from mpitrace.analysis.hangs.spinning_rank import SpinningRank
from mpitrace.analysis.hangs.stopped_rank import StoppedRank
from mpitrace.analysis.hangs.unseen_ranks import UnseenRanks
from mpitrace.analysis.over import is_over
from mpitrace.analysis.stall import Hang
from mpitrace.output.findings import outside, phrases
from mpitrace.output.findings.endings import how_it_ended, where_it_ended
from mpitrace.output.findings.phrases import Words, and_others_wait, culprit_lines, subject, words
from mpitrace.output.wording import duration, plural, run_list


def _accusing(hang: Hang, cause: str, advice: str, heading: str = "Culprit") -> Words:
    summary = cause + and_others_wait(len(hang.stall.waiters))
    return Words(summary, advice, culprit_lines(hang.accused, heading))


@words.register
def _dead_rank(hang: DeadRank) -> Words:
    cause = f"{subject(hang.culprits, 'has', 'have')} ended without MPI_Finalize"
    advice = "end the job; look for the cause in its output and in `dmesg` on"
    first = hang.culprits[0]
    summary, advice, lines = _accusing(hang, cause, f"{advice} {first.host}")
    if how := how_it_ended(first):
        where = (
            where_it_ended(first, hang.accused[0].places)
            if first.ending and first.ending.stack
            else ""
        )
        lines = [*lines, ("Ending", f"rank {first.label} {how}{where}")]
    return Words(summary, advice, lines)


@words.register
def _lost_node(hang: LostNode) -> Words:
    hosts, who = hang.lost.hosts, subject(hang.culprits, "has", "have")
    where = run_list([], hosts)
    return Words(
        f"{who} fallen silent on {where}{and_others_wait(len(hang.waiting))}",
        f"look in the scheduler's log and the system log of {hosts[0]} for why it went down",
        [("Culprit", f"{where} saved nothing in the last {duration(hang.lost.seconds)}")],
    )


@words.register(RaisedBeforeCollective)
@words.register(RaisedBeforeMessage)
def _exception(hang: RaisedBeforeCollective) -> Words:
    first = hang.culprits[0]
    assert first.exception
    alike = [e for e in hang.culprits if e.exception and e.exception.type == first.exception.type]
    return Words(
        f"{subject(alike, 'raised', 'raised')} {phrases.exception_text(first.exception)}",
        "mend that; under `python -m mpi4py PROGRAM` an exception aborts the job",
        culprit_lines(hang.accused),
    )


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
    if is_over(hang.stall.job):
        summary = (
            f"the job was ended after {duration(hang.stall.seconds)} without progress, while "
            f"{subject(hang.culprits, 'was', 'were')} still {what}"
        )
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
        "matched": f"{subject(hang.slow, 'is', 'are')} in {hang.slow[0].function}, "
        "and no other rank is seen to hold that up",
    }
    return Words(
        summaries[hang.reason],
        "look again with a longer --duration; if nothing moves, check the network and the "
        "calls' communicators and counts",
    )

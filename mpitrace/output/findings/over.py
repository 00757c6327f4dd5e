"""Advice on a hang for a job that is over, where none of its processes can be looked at."""

from mpitrace.analysis.finding import Finding
from mpitrace.analysis.hangs.blocked_rank import BlockedRank
from mpitrace.analysis.hangs.dead_rank import DeadRank
from mpitrace.analysis.hangs.long_call import LongCall
from mpitrace.analysis.hangs.serial_phase import SerialPhase
from mpitrace.analysis.hangs.stopped_rank import StoppedRank
from mpitrace.analysis.hangs.unseen_ranks import UnseenRanks
from mpitrace.analysis.over import is_over
from mpitrace.analysis.stall import Hang
from mpitrace.output.findings.phrases import words

_ADVICE: dict[type[Finding], str] = {
    DeadRank: "look for the cause in the job's output and in `dmesg` on {host}",
    StoppedRank: "find what stopped it: a debugger, the scheduler, or a read from the terminal",
    BlockedRank: "see in the code what that call waited for, and why it never came",
    SerialPhase: "see in the code what it waited for, or what should have ended its loop; if it "
    "was only slow, give the job more time",
    LongCall: "check the network and the calls' communicators and counts; if the call was only "
    "slow, give the job more time",
    UnseenRanks: "diagnose the files of all the job's nodes together, or next time start it with "
    "`mpitrace run --hang-timeout`",
}


def advice(finding: Finding) -> str:
    """The finding's own, unless that needs the job alive."""
    if isinstance(finding, Hang) and type(finding) in _ADVICE and is_over(finding.stall.job):
        return _ADVICE[type(finding)].format(host=next((e.host for e in finding.culprits), ""))
    return words(finding).advice

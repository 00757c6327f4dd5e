"""An entry for each finding about time that is lost in MPI."""

from mpitrace.analysis.singletons import Singletons
from mpitrace.analysis.waste.communication import Communication
from mpitrace.analysis.waste.hot_spot import HotSpot
from mpitrace.analysis.waste.load_imbalance import Imbalance
from mpitrace.analysis.waste.moving_imbalance import MovingImbalance
from mpitrace.analysis.waste.mpi_io import MpiIo
from mpitrace.analysis.waste.polling import Polling
from mpitrace.analysis.waste.short_calls import Rate, ShortCalls
from mpitrace.analysis.waste.slow_node import SlowNode
from mpitrace.analysis.waste.tiny_messages import TINY_EXPONENT, TinyMessages
from mpitrace.analysis.workload import Waste
from mpitrace.output.arrivals import late_lines, waiting_and_transfer
from mpitrace.output.call_tree import spends_more
from mpitrace.output.findings.phrases import (
    Line,
    Words,
    and_others_wait,
    subject,
    whereabouts,
    words,
)
from mpitrace.output.places import chain
from mpitrace.output.wording import bandwidth, duration, plural, rank_list, rate, size


def _waiting(waste: Waste, who: str = "") -> Line:
    where = f"; mostly in {chain(waste.site)}" if waste.site else ""
    return "Waiting", (who or rank_list(waste.waiting)) + where


def _often(calls: Rate) -> str:
    if calls.is_lower_bound:
        return f"at least {int(calls.per_second):,}"
    return rate(calls.per_second, "estimated")


def _came_last(waste: Imbalance, seconds: float, share: float) -> str:
    waiting = f"{duration(seconds, False)} of waiting in collectives"
    return f"{rank_list(waste.culprits)} for ~{share:.0%} of the {waiting}"


def _imbalance_lines(waste: Imbalance) -> list[Line]:
    hottest = ", ".join(f"{chain(where)} ~{share:.0%}" for where, share in waste.hottest)
    return [
        ("Culprit", f"{whereabouts(waste.culprits)}: busy {waste.culprits_share:.0%} of the time"),
        *([("Excess", spends_more(waste.culprits, waste.excess))] if waste.excess else []),
        *([("Hottest", hottest)] if hottest else []),
        *([("Last", _came_last(waste, *waste.came_last))] if waste.came_last else []),
        _waiting(waste, f"{rank_list(waste.waiting)}: busy {waste.waiting_share:.0%}"),
    ]


@words.register
def _load_imbalance(waste: Imbalance) -> Words:
    busy, idle = waste.culprits, waste.waiting
    summary = f"{subject(busy, 'has', 'have')} the most work{and_others_wait(len(idle))}"
    if len(busy) > len(idle):
        summary = f"{subject(idle, 'has', 'have')} too little work, and must wait for the rest"
    advice = "spread the work more evenly; tuning MPI or the network will not help"
    lines = _imbalance_lines(waste)
    if output := waste.output:
        wrote = f"{size(output.written_bytes)}, and was seen writing {output.file.path}"
        lines.insert(-1, ("Output", f"{rank_list(busy)} alone wrote {wrote}"))
        advice += "; if the work is formatting that output, write it in binary, or from all ranks"
    return Words(summary, advice, lines)


@words.register
def _slow_node(waste: SlowNode) -> Words:
    slow = sorted({rank.host for rank in waste.culprits})
    names = ", ".join(slow[:3]) + (f" and {len(slow) - 3:,} more" if len(slow) > 3 else "")
    return Words(
        f"every rank on {names} is slow, and the other nodes wait",
        f"run the job without {names}; if that helps, check its clock, cooling and memory",
        _imbalance_lines(waste),
    )


@words.register
def _moving_imbalance(waste: MovingImbalance) -> Words:
    peaks = (
        f"the busiest rank of each moment is busy {waste.momentary_peak:.0%} of the time, "
        f"but no rank more than {waste.overall_peak:.0%} overall"
    )
    lines = [("Evidence", peaks)]
    if waste.late:
        lines = [
            ("Evidence", waiting_and_transfer(waste.late.split.total)),
            *late_lines(waste.late),
        ]
    return Words(
        "the ranks take turns at being the one that the others wait for",
        "rebalance as the work moves, or synchronize less often; it is not the network",
        [*lines, _waiting(waste, "all ranks in turn")],
    )


@words.register
def _hot_spot(waste: HotSpot) -> Words:
    is_bound, [hub] = waste.is_lower_bound, waste.culprit_numbers
    if waste.by_bytes:
        what, amount = "bytes", "at least " * is_bound + bandwidth(waste.per_second, is_bound)
    else:
        what, amount = "messages", f"{_often(Rate(waste.per_second, is_bound))} a second"
    whole = f"the {what} that were seen" if is_bound else f"all {what}"
    traffic = f"sends or receives {waste.share:.0%} of {whole} between ranks, {amount}"
    return Words(
        f"rank {hub} is a hot spot: {plural(waste.partners, 'rank')} queue to talk to it",
        "use a collective such as MPI_Gather or MPI_Reduce, or share out the rank's role",
        [("Culprit", f"{whereabouts(waste.culprits)}: {traffic}"), _waiting(waste)],
    )


@words.register
def _short_calls(waste: ShortCalls) -> Words:
    mean = duration(waste.mean_seconds, exact=False)
    takes = f"takes {mean}" if waste.was_always_timed else f"took {mean} while it was timed"
    often = f"{_often(waste.rate)} short calls a second on each rank"
    return Words(
        "the job is bound by latency, in a flood of short calls",
        "pack many small messages or reductions into one; more bandwidth will not help",
        [("Evidence", f"{often}; {waste.function} {takes}"), _waiting(waste, "all ranks")],
    )


@words.register
def _tiny_messages(waste: TinyMessages) -> Words:
    share = f"{'at least ' if waste.total.unsized_calls else ''}{waste.share:.0%}"
    seen = "" if waste.total.calls_accuracy == "exact" else " that were seen"
    mean = size(waste.source.mean_bytes, waste.source.exact)
    return Words(
        "the job is bound by latency, in a flood of tiny messages",
        "pack what goes to one rank into one message, by a buffer or a derived datatype",
        [
            ("Evidence", f"{share} of the messages{seen} hold under {size(2**TINY_EXPONENT)}"),
            ("Evidence", f"each rank sends {_often(waste.rate)} of those a second"),
            ("Source", f"mostly {chain(waste.place)}, with {mean} a call"),
        ],
    )


@words.register
def _polling(waste: Polling) -> Words:
    summary = f"{subject(waste.waiting, 'spends its', 'spend their')} time polling"
    advice = "do useful work between polls, or send earlier; a blocking wait saves only power"
    return Words(summary, advice, [_waiting(waste)])


@words.register
def _mpi_io(waste: MpiIo) -> Words:
    advice = "write less often and in larger, collective pieces; check the file's striping"
    return Words(f"{waste.share:.0%} of the time goes into MPI-IO", advice, [_waiting(waste)])


@words.register
def _communication(waste: Communication) -> Words:
    lines = []
    for site, share, waiting, is_estimate in waste.sites:
        text = f"{chain(site)}: {share:.0%} of the time"
        if is_estimate:
            text += f", of which ~{waiting:.0%} is waiting for the last rank and the rest transfer"
        elif waiting is not None:
            text += f", of which {waiting:.0%} is beyond the shortest call, and may be waiting"
        lines.append(("Calls", text))
    advice = (
        "where it is transfer, send less or overlap it with work; where it may be waiting, "
        "look for uneven work just before the call"
    )
    if lines and all(each.is_estimate and (each.waiting or 0.0) < 0.25 for each in waste.sites):
        advice = (
            "send less, or less often, or overlap it with work; evening out the work will not help"
        )
    summary = f"even the busiest rank spends {waste.mpi_share:.0%} of its time in MPI"
    return Words(summary, advice, lines)


@words.register
def _singletons(waste: Singletons) -> Words:
    text = (
        f"{rank_list(waste.culprits)}: the launcher offers no start-up protocol that "
        f"{waste.culprits[0].mpi or 'this MPI'} speaks, and no memory is shared with another rank"
    )
    advice = "use the mpirun of the MPI that it was built with, or the right srun --mpi"
    return Words("each rank believes that it is a job of size 1", advice, [("Evidence", text)])

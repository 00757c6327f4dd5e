"""The sentences that open and close a report, in text and in HTML."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from mpitrace.analysis.attribution import Places
from mpitrace.analysis.endings import explain, failure_class
from mpitrace.analysis.over import cut_short
from mpitrace.analysis.run_summary import summarize
from mpitrace.analysis.totals import FunctionTotal, missing_ranks, mpi_share, spread, without_calls
from mpitrace.analysis.traffic import Volume, has_messages
from mpitrace.output import messages, run_summary
from mpitrace.output.findings.endings import failure_place, how_it_ended, where_it_ended
from mpitrace.output.notes import sentence
from mpitrace.output.places import chain
from mpitrace.output.wording import (
    count,
    duration,
    no_calls_note,
    percent,
    plural,
    printable,
    rank_list,
    rate,
    run_list,
)
from mpitrace.profile.model import Job, Profile, Rank
from mpitrace.profile.pauses import whole_job

_LISTED_NAMES = 3
_LISTED_GROUPS = 6
_LISTED_FUNCTIONS = 12


def job_title(job: Job) -> str:
    """`4812.0 solver, Open MPI 4.1.4, 64 of 64 ranks on 2 nodes`."""
    name = job.launch if job.launch.startswith(job.job_id) else f"{job.job_id} ({job.launch})"
    commands = _names(rank.command for rank in job.ranks)
    seen = len(job.ranks)
    ranks = plural(seen, "rank") if job.size is None else f"{seen:,} of {plural(job.size, 'rank')}"
    hosts = {rank.host for rank in job.ranks}
    nodes = next(iter(hosts)) if len(hosts) == 1 else plural(len(hosts), "node")
    parts = (f"{name} {commands}".strip(), _names(rank.mpi for rank in job.ranks))
    return printable(", ".join(filter(None, (*parts, f"{ranks} on {nodes}"))))


def facts(
    job: Job, functions: Sequence[FunctionTotal], volumes: Sequence[Volume]
) -> list[tuple[str, str]]:
    """What to know first, as pairs of a heading and a sentence."""
    found = [("Job", job_title(job))]
    if missing := missing_ranks(job):
        number = plural(sum(map(len, missing)), "rank")
        found.append(("Missing", f"{number}, left out of every figure: {run_list(missing)}"))
    if job.ranks:
        found += run_summary.facts(summarize(job.ranks))
        found += [("Observed", observed(job)), *(("Paused", each) for each in pauses(job))]
        found += [("In MPI", mpi_time(job)), ("Overhead", _cost(job))]
    if has_messages(job.ranks):
        found.append(("Data", messages.moved(job, volumes)))
    return found + _unprobed_rates(functions) + _errors(functions) + _deaths(job)


def pauses(job: Job) -> list[str]:
    """How much time the figures leave out, if any."""
    ranks = [rank for rank in job.ranks if rank.pauses and rank.pauses.are_left_out]
    seconds = [rank.pauses.seconds for rank in ranks if rank.pauses]
    if not seconds:
        return []
    most = max(rank.pauses.count for rank in ranks if rank.pauses)
    span = " to ".join(dict.fromkeys((duration(min(seconds)), duration(max(seconds)))))
    whose = "a rank" if len(ranks) == len(job.ranks) else f"on {rank_list(ranks)}"
    return [
        f"MPI_Pcontrol left out {span} {whose}, in {plural(most, 'pause')}; wall time, CPU, "
        "memory and I/O cover the whole run"
    ]


def notes(job: Job) -> list[str]:
    """How the figures were taken, each note once, with the ranks that it applies to."""
    ranks: defaultdict[str, list[Rank]] = defaultdict(list)
    for rank in job.ranks:
        for note in rank.notes:
            ranks[sentence(note)].append(rank)
    sentences = [
        text if len(some) == len(job.ranks) else f"On {rank_list(some)}: {text}"
        for text, some in ranks.items()
    ]
    found = _capped(sentences, "note")
    if dropped := sum(rank.dropped_records for rank in job.ranks):
        found.append(f"The tracer dropped {plural(dropped, 'record')}, so some detail is missing.")
    if idle := without_calls(whole_job(job).ranks):
        text = no_calls_note(idle)
        found.insert(0, f"{text[0].upper()}{text[1:]}.")
    return found + messages.outside_matrix(job)


def warnings(profile: Profile) -> list[str]:
    found = _capped(list(dict.fromkeys(map(sentence, profile.warnings))), "warning")
    found += [
        f"Nothing was saved from {run_list([], lost.hosts)} in the job's last "
        f"{duration(lost.seconds)}, as when a node goes down, so the figures of "
        f"{rank_list(lost.ranks)} end early."
        for lost in map(cut_short, profile.jobs)
        if lost.ranks
    ]
    if profile.attach_failures:
        found.append(f"At least {plural(profile.attach_failures, 'rank')} could not be traced.")
    return found + gaps(profile)


def gaps(profile: Profile) -> list[str]:
    """The MPI functions that the program uses and the figures leave out."""
    unhooked = {name for _, rank in profile.each_rank() for name in rank.coverage.unhooked}
    undecoded = {name for _, rank in profile.each_rank() for name in rank.coverage.undecoded}
    return [
        f"{fault}, so {loss} missing: {_some_names(sorted(names))}."
        for names, fault, loss in (
            (unhooked, "Some functions that the program uses have no hook", "their calls are"),
            (undecoded, "The arguments of some functions are not read", "their bytes are"),
        )
        if names
    ]


def _some_names(names: list[str]) -> str:
    listed = printable(", ".join(names[:_LISTED_FUNCTIONS]))
    rest = len(names) - _LISTED_FUNCTIONS
    return f"{listed}, and {rest:,} more in --format json" if rest > 0 else listed


def _names(names: Iterable[str | None]) -> str:
    return _first([name for name in dict.fromkeys(names) if name], _LISTED_NAMES, " + ")


def _first(items: list[str], most: int = _LISTED_GROUPS, separator: str = ", ") -> str:
    return separator.join(items[:most] + ["..."] * (len(items) > most))


def _capped(sentences: list[str], noun: str) -> list[str]:
    rest = len(sentences) - _LISTED_GROUPS
    more = [f"--format json has {plural(rest, f'more {noun}')}."] if rest > 0 else []
    return [*map(printable, sentences[:_LISTED_GROUPS]), *more]


def observed(job: Job) -> str:
    seconds = [rank.observed_seconds for rank in job.ranks]
    span = " to ".join(dict.fromkeys((duration(min(seconds)), duration(max(seconds)))))
    text = f"{span} a rank, by the {_names(rank.backend for rank in job.ranks)} backend"
    unobserved = sum(rank.unobserved_seconds for rank in job.ranks)
    if unobserved > 0 and sum(seconds) > 0:
        text += f"; {percent(unobserved / sum(seconds))} of it could not be seen"
    return text


def mpi_time(job: Job) -> str:
    shares = [mpi_share(rank) for rank in job.ranks]
    over_ranks = spread([printable(rank.label) for rank in job.ranks], shares)
    if over_ranks is None:
        return "unknown"
    exact = all(rank.mpi_seconds_exact for rank in job.ranks)
    text = f"{percent(over_ranks.mean, exact)} of the time"
    if len(job.ranks) > 1:
        text += (
            f"; min {percent(over_ranks.min, exact)} (rank {over_ranks.min_rank}),"
            f" max {percent(over_ranks.max, exact)} (rank {over_ranks.max_rank})"
        )
    if unknown := shares.count(None):
        text += f"; unknown on {plural(unknown, 'rank')}"
    return text


def _cost(job: Job) -> str:
    shares = [
        rank.overhead_seconds / rank.observed_seconds
        for rank in whole_job(job).ranks
        if rank.overhead_seconds is not None and rank.observed_seconds > 0
    ]
    if not shares:
        return "unknown"
    if max(shares) < 0.001:
        return "tracing took an estimated 0.1% or less of any rank's time"
    mean, most = percent(sum(shares) / len(shares), False), percent(max(shares), False)
    return f"tracing took {mean} of a rank's time" + (f", {most} at most" if most != mean else "")


def _unprobed_rates(functions: Sequence[FunctionTotal]) -> list[tuple[str, str]]:
    rates = ((fmean(f.calls_per_second), f.name) for f in functions if f.calls_per_second)
    means = sorted(rates, reverse=True)
    if not means:
        return []
    parts = [f"{name} {rate(mean, 'estimated')}" for mean, name in means]
    return [("Unprobed", f"calls/s on a rank, at the last brief count: {printable(_first(parts))}")]


def _errors(functions: Sequence[FunctionTotal]) -> list[tuple[str, str]]:
    failing = sorted((each for each in functions if each.errors), key=lambda f: -(f.errors or 0))
    if not failing:
        return []
    calls = plural(sum(each.errors or 0 for each in failing), "call")
    least = "" if all(each.errors_accuracy == "exact" for each in functions) else "at least "
    parts = [f"{each.name} {count(each.errors, each.errors_accuracy)}" for each in failing]
    return [("Errors", f"{least}{calls} returned an error: {printable(_first(parts))}")]


def _deaths(job: Job) -> list[tuple[str, str]]:
    groups: defaultdict[str, list[Rank]] = defaultdict(list)
    places = Places(job.ranks)
    for rank in job.ranks:
        if rank.state == "died" or failure_class(rank):
            groups[_death(rank, places)].append(rank)
    # Without a known failure, the odd one out is the likeliest to have brought down the others.
    failure = explain(job, None)
    first = _death(failure.first, places) if failure else None
    ordered = sorted(groups.items(), key=lambda group: (group[0] != first, len(group[1])))
    found = [("Died", f"{rank_list(ranks)} {words}") for words, ranks in ordered[:_LISTED_GROUPS]]
    if rest := [rank for _, ranks in ordered[_LISTED_GROUPS:] for rank in ranks]:
        found.append(("Died", f"{rank_list(rest)} elsewhere"))
    return found


def _death(rank: Rank, places: Places) -> str:
    how = how_it_ended(rank)
    if how and (failure_place(rank, places) or rank.state == "finalized"):
        return printable(how + where_it_ended(rank, places))
    return _last_call(rank, places) + (f": {printable(how)}" if how else "")


def _last_call(rank: Rank, places: Places) -> str:
    if rank.current_call:
        return f"during {chain(places.of_call(rank, rank.current_call))}"
    if rank.last_call:
        return f"after {chain(places.of_call(rank, rank.last_call))}"
    return "with no known last call"

"""The sentence for each note and warning of a profile."""

from mpitrace.output.wording import plural
from mpitrace.profile.notes import Code, Note

_LISTED_NODES = 16

_SENTENCES: dict[Code, str] = {
    "functions_chosen": "Only the calls that --functions chose are shown, and count as MPI time.",
    "no_stack": "No stack: {cause}",
    "python_unread": "The Python interpreter could not be read, so stacks have only native frames. "
    "That takes CPython 3.9 to 3.15, and the right to read the rank's memory.",
    "rank_abandoned": "The figures end early, because of a fault in mpitrace.",
    "agent_restarted": "The agent was restarted, and the figures cover only the time before that.",
    "returns_off": "No return probes, because --returns is off: {untimed}.",
    "returns_unsupported": "No return probes, because this is not x86-64: {untimed}.",
    "returns_unsafe": "No safe place for a return probe was found in {names}: {untimed}.",
    "calls_unwound": "Some calls of {names} were left by an exception, a cancellation, longjmp or "
    "a switch of stacks. They are counted, and their time is left out.",
    "probes_suspended": "mpitrace was stopped, so its probes were taken off for {seconds:.0f} s "
    "to keep the overhead budget. The calls of that time are missing.",
    "probes_shed": "Frequent calls lost their probes, to keep the overhead budget: their times are "
    "estimated from stack samples. --overhead off keeps every probe.",
    "call_before_attach": "A call that began before the attach is not counted; its time is "
    "estimated.",
    "imports_only": "Only the MPI functions that the program imports or spells out are probed "
    "here: one whose name it makes at run time, for dlsym or ctypes, is not counted unless "
    "--functions gives its full name.",
    "probes_late": "A library that calls MPI was loaded after the attach. Its first calls may be "
    "missing, for functions that had no probe until then.",
    "probes_refused": "No probe can be put on {names}, so those calls are missing.",
    "probes_failed": "The probes could not be kept on ({cause}), so counting ended early.",
    "pauses_lost": "MPI_Pcontrol lost its probe for a time, so its pauses are not left out. "
    "--overhead off keeps every probe.",
    "recorded_from_start": "The job's own recorder gave the figures, which cover it from its "
    "start.",
    "recorded_functions_chosen": "Only the functions that `run --functions` chose were recorded.",
    "recorded_without_messages": "The job was started without --messages, so its sizes and peers "
    "are unknown.",
    "hooks_missing": "Some MPI functions could not be hooked, and their calls are missing.",
    "sites_full": "The table of call sites filled up; calls from further places have no location.",
    "returns_lost": "Some calls never returned, as after a longjmp, so their time is unknown.",
    "polls_estimated": "Polls in tight loops were all counted, and only some were timed. "
    "`run --overhead off` times them all.",
    "end_unseen": "Nothing saw the rank end, so its figures end at its last MPI call.",
    "still_running": "The rank was still running when it was last saved, and its figures end "
    "there.",
    "saves_ceased": "The rank is saved no longer: it was killed along with its saver, or its node "
    "is down or suspended.",
    "timed_out": "`run --hang-timeout` ended the job. The figures end where it was found hung.",
    "shm_full": "/dev/shm had no room for the table, so there were no live figures.",
    "no_table": "The recorder has no table for this rank: no call was made, or /dev/shm is full.",
    "table_unusable": "The rank's table {cause}.",
    "table_failed": "The figures stop early, because the rank's table {cause}.",
    "paths_unsampled": "There are no call paths: mpitrace-sampler could not start, or could not "
    "read the rank. It needs elfutils' libdw on every node.",
    "paths_cut_short": "mpitrace-sampler ended early, so call paths cover only the time before.",
    "hot_code_partial": "Perf events are refused, so code outside MPI shows only while it sleeps, "
    "changes its stack or runs Python. The rest is `other`. `sysctl kernel.perf_event_paranoid=2` "
    "allows them.",
    "stack_from_memory": "The kernel gave no registers of a running thread. Its stack is the "
    "latest calls that it made, and the innermost may have returned.",
    "sampled": "Times are estimated from stack samples, which miss rare, short calls.",
    "sampled_by_stops": "Perf events are refused or lack locked memory, so the rank is stopped "
    "briefly. Its work close to a blocking call, when a stop is not safe, is unobserved.",
    "sampled_user_time": "Without root, time in the kernel or waiting for a core is unobserved.",
    "sampled_without_arguments": "Stack samples show no arguments, so sizes and peers are unknown.",
    "sampling_refused": "The rank cannot be sampled while a debugger holds it.",
    "sampling_abandoned": "Sampling ended early, because one of the rank's files could not be "
    "read.",
    "finalize_inferred": "No sample saw MPI_Finalize; the exit status was 0.",
    "finalize_unseen": "No sample saw MPI_Finalize, but the rank may have ended normally.",
    "from_metrics": "The figures come from Prometheus's metrics, which hold no stacks.",
    "totals_shared_out": "Each function's total on the node is shared out among its ranks.",
    "metrics_partial": "Prometheus warned that its data may be incomplete: {cause}.",
    "window": "A window's times are estimated from a history with steps of up to {seconds:.2g} s, "
    "which has no functions, sites or paths. For those, pause the profile with MPI_Pcontrol.",
    "sites_hidden": "The job's own recorder hides the call sites. A trace from launch shows them.",
    "spool_unusable": "The trace stops early: the spool {cause}.",
    "spool_cut_short": "The trace stops early: its writer was killed, or could not write.",
    "file_left_out": "A file was left out: {cause}",
    "table_left_out": "A rank was left out: {cause}",
    "node_tables_left_out": "Ranks were left out: {cause}",
    "duplicate_ranks": "Ranks of launch {names} were given more than once with different "
    "figures; the fullest of each is used.",
    "silent_nodes": "{nodes} did not answer ({cause}), so this view of the job is partial.",
    "step_ended_early": "The last seconds are missing on {node_count}, such as {first}, where "
    "the step ended early.",
    "agent_verdict": "The agent on {first}, which sees more than its metrics hold, found {cause}. "
    "There, `mpitrace diagnose --job` gives the evidence.",
    "saved_early": "This profile was saved while the tracing went on, and lacks the end of it.",
    "internal_fault": "Because of a fault in mpitrace, {cause}",
    "collector_fault": "The figures may stop early, since reading the ranks failed ({cause}). "
    "This is a fault in mpitrace: report it.",
}


def sentence(note: Note, in_trace: bool = False) -> str:
    """It may hold a user's text, and so needs `printable` before it is shown."""
    if note.sentence or note.code not in _SENTENCES:
        return note.sentence
    times = "estimated from stack samples" if note.is_estimated else "unknown"
    return _SENTENCES[note.code].format(
        names=", ".join(note.names),
        first=min(note.names, default=""),
        nodes=_nodes(note.names),
        node_count=plural(len(note.names), "node"),
        cause=note.cause,
        seconds=note.seconds,
        untimed="durations and results are unknown" if in_trace else f"times are {times}",
    )


def _nodes(names: tuple[str, ...]) -> str:
    more = f" and {len(names) - _LISTED_NODES} more" if len(names) > _LISTED_NODES else ""
    return f"{'Node' if len(names) == 1 else 'Nodes'} {', '.join(names[:_LISTED_NODES])}{more}"

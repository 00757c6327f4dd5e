"""The outcome of `--fail-above`, in words."""

from mpitrace.analysis.call_tree import Route, name_of
from mpitrace.analysis.gate import Gate
from mpitrace.output.places import STEP
from mpitrace.output.wording import duration, marked, printable

_INNERMOST_FRAMES = 5
_NOTABLE_SHARE = 0.05


def gate_lines(gate: Gate) -> list[tuple[str, str]]:
    """Pairs of a heading and a sentence."""
    gained = gate.current_wall_seconds - gate.baseline_wall_seconds
    outcome = (
        f"wall time {duration(gate.baseline_wall_seconds)} -> "
        f"{duration(gate.current_wall_seconds)}, {gate.change_percent:+.1f}%, "
        f"{'within' if gate.passed else 'above'} the limit of {gate.limit_percent:g}%"
    )
    if gate.passed:
        return [("PASSED", outcome)]
    parts = {
        **gate.functions,
        "code outside MPI": gate.outside_mpi_seconds or 0.0,
        "pauses of MPI_Pcontrol": gate.paused_seconds,
    }
    causes = [
        f"{printable(name)} +{duration(seconds)}"
        for name, seconds in sorted(parts.items(), key=lambda part: -part[1])
        if seconds >= _NOTABLE_SHARE * gained
    ]
    lines = [
        ("SLOWER", outcome),
        ("Gained", f"a rank's mean time in {', '.join(causes)}" if causes else "in no one place"),
    ]
    for index, path in enumerate(gate.paths):
        change = marked(f"+{duration(path.seconds_change)}", False)
        lines.append(("" if index else "Paths", f"{change}  {path_name(path.route)}"))
    if gate.only_one_pauses:
        lines.append(("Note", "only one run pauses its profile, so the gains compare unlike parts"))
    return lines


def path_name(route: Route) -> str:
    """Its innermost frames."""
    names = list(map(name_of, route.steps))
    cut = ["..."] * (len(names) > _INNERMOST_FRAMES)
    return printable(STEP.join([*cut, *names[-_INNERMOST_FRAMES:]]))

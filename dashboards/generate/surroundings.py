"""The Job dashboard's panels of what the kernel says of the ranks."""

from .page import Panel
from .panels import SHARE, graph


def surroundings(launch: str) -> list[Panel]:
    """`launch` is the selector of the chosen one."""
    return [
        graph(
            "Cores by state",
            "Time in run_queue was spent ready to run with no CPU: too many threads, a quota, or "
            "a neighbour. A rank that waits in MPI spins, in user or kernel.",
            {"{{state}}": f"launch_state:mpitrace_cpu_seconds:rate2m{launch}"},
            stacked=True,
        ),
        graph(
            "Memory against its limit",
            "On the fullest node, of the cgroup's limit or else of the node's memory.",
            {"used": f"launch:mpitrace_memory_limit:max_ratio{launch}"},
            SHARE,
        ).max(1),
    ]

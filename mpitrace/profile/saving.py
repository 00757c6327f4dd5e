"""How old the saved figures of a running rank can be."""


def longest_unsaved_seconds(run_seconds: float) -> float:
    """Twice what a saver promises, to allow for a slow disk."""
    return 2 * min(max(5.0, run_seconds / 10), 600.0)

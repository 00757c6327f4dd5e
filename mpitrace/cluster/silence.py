"""Says which of a job's nodes a profile lacks."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from mpitrace.profile.model import Profile
from mpitrace.profile.notes import Note

_LISTED_REASONS = 8


def with_silent_nodes(profile: Profile, reasons: Mapping[str, str]) -> Profile:
    """`reasons` gives, by node, why it did not answer."""
    by_reason: defaultdict[str, list[str]] = defaultdict(list)
    for node, reason in sorted(reasons.items()):
        by_reason[reason].append(node)
    groups = list(by_reason.items())
    if others := [node for _, nodes in groups[_LISTED_REASONS:] for node in nodes]:
        groups[_LISTED_REASONS:] = [("for other reasons", others)]
    warnings = [Note("silent_nodes", tuple(nodes), reason) for reason, nodes in groups]
    return replace(
        profile, warnings=(*profile.warnings, *warnings), silent_nodes=tuple(sorted(reasons))
    )

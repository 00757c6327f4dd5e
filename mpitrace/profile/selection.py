"""Which MPI functions are traced, by default and under `--functions`."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache, lru_cache

from mpitrace.bundle import bundle_root


@cache
def _local_calls() -> re.Pattern[str]:
    listing = (bundle_root() / "share/record/local_calls.def").read_text()
    patterns = re.findall(r'^"(.+)",$', listing, re.MULTILINE)
    return re.compile("|".join(pattern.replace("*", ".*") for pattern in patterns))


@lru_cache(maxsize=4096)
def is_local(name: str) -> bool:
    """Whether the call is trivial and never waits for another rank."""
    return _local_calls().fullmatch(name) is not None


def is_selected(name: str, patterns: Sequence[str]) -> bool:
    """Whether `--functions` asks for a call. With no patterns, all but the local calls are."""
    if not patterns:
        return not is_local(name)
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)

"""The folders that tests share."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Filled by scripts/install-mpis, and by the compiler cache. Every user can read it.
CACHE = Path(os.environ.get("MPITRACE_TEST_CACHE", "/var/cache/mpitrace-tests"))
# The ranks' side of the handshake.
RANK_SIDE = Path(__file__).resolve().parent / "rank"

"""Per-rank MPI timing of running jobs.

The interface is the `mpitrace` command and what it prints, saves and serves. Every module in
this package is private and may change in any release.
"""

__all__: list[str] = []

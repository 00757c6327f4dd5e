"""`mpitrace _inspect`, which a node's saver runs once its ranks stand still. It is not listed."""

import os
from pathlib import Path

import click

from mpitrace.memory import physical_room

# Twice what an inspection takes. That memory counts towards the job's limit.
_ROOM_BYTES = 256 << 20


@click.command()
@click.argument("output", type=click.Path(path_type=Path, readable=False))
@click.argument("ranks", type=int, nargs=-1, required=True)
def command(output: Path, ranks: tuple[int, ...]) -> None:
    if physical_room() < _ROOM_BYTES:
        return
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from mpitrace.monitor.standstill import save_evidence

    save_evidence(ranks, output)

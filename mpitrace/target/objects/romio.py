"""An open file of ROMIO, the MPI-IO of MPICH's family and one of Open MPI's two."""

from mpitrace.target.memory import Memory

_COOKIE = 2487376
_COMMUNICATOR_AT, _NAME_AT = 64, 80
MAX_NAME_BYTES = 256


def communicator_at(memory: Memory, file: int) -> int | None:
    """Where the handle of its own communicator is. None if it is no such file."""
    return file + _COMMUNICATOR_AT if memory.integer(file) == _COOKIE else None


def name_of(memory: Memory, file: int) -> str:
    return memory.text(memory.pointer(file + _NAME_AT), MAX_NAME_BYTES)

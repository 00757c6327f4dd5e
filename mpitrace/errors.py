"""The errors that a user can act on."""

from mpitrace.output.wording import printable


class MpitraceError(Exception):
    """A failure that is shown as its cause and its remedy, with no traceback."""

    exit_status = 1

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        """Always two lines, whatever names they hold."""
        return f"{printable(self.cause)}\n{printable(self.remedy)}"


class TargetError(MpitraceError):
    """A process cannot be found or read, or is not part of an MPI job."""


class BackendUnavailableError(MpitraceError):
    """One way of capturing does not work here, though another may."""


class UnusableTableError(BackendUnavailableError):
    """A rank has the recorder's table, which cannot be trusted or understood."""


class ProfileError(MpitraceError):
    """A profile cannot be read, merged or written."""


class InternalError(MpitraceError):
    """mpitrace itself has failed, and has gone on to keep what it could."""

    def __init__(self, consequence: str, error: Exception) -> None:
        super().__init__(f"{consequence} ({error!r}).", "This is a fault in mpitrace: report it.")

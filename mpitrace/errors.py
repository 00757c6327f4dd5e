"""The errors that a user can act on."""

from mpitrace.text import printable


class MpitraceError(Exception):
    """A failure that is shown as its cause and its remedy, with no traceback.

    With `or_launch`, the remedy goes on to offer starting the job with `launch_verb`.
    """

    exit_status = 1
    launch_verb = "run"

    def __init__(self, cause: str, remedy: str, or_launch: bool = False) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self._remedy = remedy
        self._or_launch = or_launch

    @property
    def remedy(self) -> str:
        offer = f" or start the job with `mpitrace {self.launch_verb} -- mpirun ...`."
        return self._remedy + offer if self._or_launch else self._remedy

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


class UnknownTableError(MpitraceError, ValueError):
    """A profile has no table of that name."""


class InternalError(MpitraceError):
    """mpitrace itself has failed, and has gone on to keep what it could."""

    def __init__(self, consequence: str, error: Exception) -> None:
        super().__init__(f"{consequence} ({error!r}).", "This is a fault in mpitrace: report it.")

"""How the user's place is spelled: `write_step (io.c:88) > H5Dwrite > MPI_File_write_at_all`."""

from posixpath import basename

from mpitrace.analysis.places import UserPlace
from mpitrace.output.wording import UNKNOWN, place, printable, whole_function
from mpitrace.profile.values import Location

_STEP = " > "


def chain(where: UserPlace) -> str:
    """From the user's frame to the MPI function. With no known frame, the function alone."""
    lead = route(where)
    if not where.function:
        return lead
    return ("" if lead == UNKNOWN else lead + _STEP) + printable(where.function)


def route(where: UserPlace) -> str:
    """Without the MPI function, for a table or a sentence that names it elsewhere."""
    # Of several wrappers, the one that the user's line calls says most.
    wrapper = [place(each) if each.line else frame_name(each) for each in where.wrappers[:1]]
    # Outside MPI an address is only that of one sample.
    lead = place(where.frame) if where.function else whole_function(where.frame)
    return _STEP.join([lead, *wrapper, *map(frame_name, where.library_calls)])


def frame_name(frame: Location) -> str:
    """The function alone, or else its module."""
    if frame.function:
        return printable(frame.function)
    return printable(basename(frame.module or "")) if frame.offset is None else place(frame)

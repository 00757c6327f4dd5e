"""How the user's place is spelled: `write_step (io.c:88) > H5Dwrite > MPI_File_write_at_all`."""

from collections.abc import Iterable
from dataclasses import replace
from posixpath import basename

from mpitrace.analysis.places import UserPlace
from mpitrace.output.wording import UNKNOWN, marked, place, printable, whole_function
from mpitrace.profile.owners import owner_by_name, owner_of
from mpitrace.profile.values import Location

STEP = " > "
DIVIDED_NOTE = "Where callers share a site, samples divide its time, and their calls are unknown."

_LISTED_MODULES = 3


def chain(where: UserPlace) -> str:
    """From the user's frame to the MPI function. With no known frame, the function alone."""
    return STEP.join(steps(where))


def route(where: UserPlace) -> str:
    """Without the MPI function, for a table or a sentence that names it elsewhere."""
    return STEP.join(_route(where))


def steps(where: UserPlace) -> list[str]:
    if not where.function:
        return _route(where)
    return [*(step for step in _route(where) if step != UNKNOWN), printable(where.function)]


def frame_name(frame: Location) -> str:
    """The function alone, or else its module."""
    if frame.function:
        return printable(frame.function)
    return printable(basename(frame.module or "")) if frame.offset is None else place(frame)


def missing_lines(places: Iterable[UserPlace]) -> list[str]:
    """How to get lines, once for all the places that lack them, or nothing."""
    frames = [each.frame for each in places if not each.frame.file]
    # A frame with neither an owner nor a name was never looked up.
    lacking = [at for at in frames if at.module and (at.owner or at.function)]
    # A well-known library leads only where its caller is unknown, and its lines would not help.
    own = [at for at in lacking if not owner_by_name(at.module or "")]
    modules = [at for at in own if owner_of(at) in ("user", "library")]
    if not modules:
        return []
    names = list(
        dict.fromkeys(frame_name(replace(at, function=None, offset=None)) for at in modules)
    )
    listed = ", ".join(names[:_LISTED_MODULES]) + " and others" * (len(names) > _LISTED_MODULES)
    is_packaged = all(owner_of(at) == "library" for at in modules)
    remedy = "install the debug package, or build with -g" if is_packaged else "build with -g"
    return [f"No debug information was found for {listed}. To get source lines, {remedy}."]


def _route(where: UserPlace) -> list[str]:
    # Of several wrappers, the one that the user's line calls says most.
    wrapper = [place(each) if each.line else frame_name(each) for each in where.wrappers[:1]]
    # Outside MPI an address is only that of one sample.
    lead = place(where.frame) if where.function else whole_function(where.frame)
    return [marked(lead, not where.is_inferred), *wrapper, *map(frame_name, where.library_calls)]

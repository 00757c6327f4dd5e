"""From a stack to the place that its user would look at."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mpitrace.profile.owners import owner_by_name, owner_of
from mpitrace.profile.values import ELIDED, Location, Stack
from mpitrace.profile.values import line_key as line_key

# A function, whichever of its lines or inlined copies a frame is in.
FunctionKey = tuple[str | None, str | int | None]
Wrappers = frozenset[FunctionKey]
# Innermost first.
Frames = Stack | Sequence[Location] | Location

_MAX_WRAPPERS = 4
_EXTENSION_MODULE = re.compile(r"\.(cpython-[\w-]+|abi3)\.so$")


@dataclass(frozen=True, slots=True)
class UserPlace:
    """The user's frame, and the calls that lead from it to an MPI function or to running code."""

    frame: Location
    # The user's own thin wrappers below `frame`, outermost first.
    wrappers: tuple[Location, ...] = ()
    # The library's entry point. From Python, its Python function and then its native one.
    library_calls: tuple[Location, ...] = ()
    function: str | None = None
    # Of one call whose own stack was not seen: it is where the other calls of its site came from.
    is_inferred: bool = False

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for two places that are one source line and make the same calls."""
        calls = (function_key(call) for call in (*self.wrappers, *self.library_calls))
        return line_key(self.frame), *calls, self.function


def function_key(frame: Location) -> FunctionKey:
    return frame.module, frame.function or frame.offset


def user_place(
    frames: Frames, function: str | None = None, wrappers: Wrappers = frozenset()
) -> UserPlace:
    """`function` is the MPI call that the frames lead to. For `wrappers`, see `wrappers_of`."""
    calling = calling_frames(frames, function)
    own = own_indices(calling)
    if not own:
        return UserPlace(calling[0] if calling else Location(), function=function)
    passed = 0
    while passed < min(len(own) - 1, _MAX_WRAPPERS):
        if function_key(calling[own[passed]]) not in wrappers:
            break
        passed += 1
    return UserPlace(
        calling[own[passed]],
        tuple(calling[index] for index in reversed(own[:passed])),
        _library_calls(calling[own[0]], calling[: own[0]][::-1], function),
        function,
    )


def running_place(frames: Frames) -> UserPlace:
    """For time outside MPI. Within a library it also has the function that ran."""
    place, every = user_place(frames), calling_frames(frames, None)
    for frame in every[: every.index(place.frame)] if place.library_calls else ():
        if owner_of(frame) == "library" and _is_telling(frame) and not frame.inlined:
            if frame not in place.library_calls:
                return replace(place, library_calls=(*place.library_calls, frame))
            break
    return place


def trimmed(
    frames: Frames, function: str | None = None, *, inside_libraries: bool = True
) -> tuple[Location, ...]:
    """The frames that a tree shows, outermost first.

    MPI's own frames, bindings, start-up code and interpreters are left out. Outside MPI, the call
    into the runtime stays. Without `inside_libraries`, a library keeps only its entry point.
    """
    calling = calling_frames(frames, function)
    own = own_indices(calling)
    if not own:
        return tuple(calling[:1])
    shown: list[Location] = []
    for index in range(own[-1], -1, -1):
        frame = calling[index]
        if index not in own and _is_glue(frame) and (function or _has_named_code(calling[:index])):
            continue
        if index in own or frame == ELIDED or (inside_libraries and owner_of(frame) == "library"):
            if frame.function or index in own:
                shown.append(frame)
            elif shown[-1].module != frame.module:
                # A stripped library's inner functions have no names, so they stand as one.
                shown.append(replace(frame, offset=None))
    calls = _library_calls(calling[own[0]], calling[: own[0]][::-1], function)
    if inside_libraries:
        return (*shown, *(call for call in calls if owner_of(call) == "runtime"))
    return (*shown, *calls)


def calling_frames(frames: Frames, function: str | None) -> Sequence[Location]:
    """Innermost first, without what lies inside the MPI call."""
    if isinstance(frames, Location):
        return (frames,)
    every = frames.frames if isinstance(frames, Stack) else frames
    if function:
        for index in range(len(every) - 2, -1, -1):
            if owner_of(every[index]) == "mpi":
                return every[index + 1 :]
    return every


def own_indices(frames: Sequence[Location]) -> list[int]:
    """Of the user's frames. Where there are none, the packaged application's stand in for them."""
    owners = [owner_of(frame) if frame != Location() else None for frame in frames]
    if own := [index for index, owner in enumerate(owners) if owner == "user"]:
        return own
    packaged = [index for index, owner in enumerate(owners) if owner == "library"]
    packaged = [index for index in packaged if not _is_glue(frames[index])] or packaged
    application = [at for at in packaged if not owner_by_name(frames[at].module or "")] or packaged
    return [index for index in application if frames[index].function] or application


def _library_calls(
    caller: Location, inner: Sequence[Location], function: str | None
) -> tuple[Location, ...]:
    """`inner` runs from the frame that `caller` called, inwards."""
    library = [frame for frame in inner if owner_of(frame) == "library"]
    if named := list(filter(_is_telling, library)):
        native = next((frame for frame in named if not _is_python(frame)), named[0])
        return (named[0],) if native is named[0] else (named[0], native)
    if library and library[0].module != caller.module:
        return (replace(library[0], function=None, offset=None),)
    if function or _is_python(caller):
        return ()
    return tuple(frame for frame in inner[:1] if frame.function and frame != ELIDED)


def _is_telling(frame: Location) -> bool:
    """Cython's functions only pass a Python call on."""
    return frame.function is not None and not frame.function.startswith("__pyx_")


def _is_glue(frame: Location) -> bool:
    """A frame of a Python extension module, with no name that would tell the reader anything."""
    return not _is_telling(frame) and _EXTENSION_MODULE.search(frame.module or "") is not None


def _has_named_code(frames: Sequence[Location]) -> bool:
    return any(owner_of(at) in ("user", "library") and _is_telling(at) for at in frames)


def _is_python(frame: Location) -> bool:
    return (frame.file or "").endswith(".py")

"""Finds a call's arguments in its frame, in the frames of its callees, and in its caller's."""

import contextlib
from collections.abc import Collection, Iterator
from typing import NamedTuple

from mpitrace.stacks.arguments.files import Files
from mpitrace.stacks.arguments.flow import MAX_ARGUMENTS, Point, Transfer
from mpitrace.stacks.arguments.values import FILE, FRAME, RAX, RSP, WORD, Held, Value, plus, split
from mpitrace.stacks.call_frames import CallFrames
from mpitrace.target.image import Image, LoadedFile
from mpitrace.target.memory import Memory

_MAX_JUMPS = 6
_NEAR_FRAMES = 2
_MAX_FLOWS = 96
# A function's entry, as the catalogue gives it, lies after `endbr64` and the like.
_MAX_SKIPPED_BYTES = 16

# What a callee's arguments are, in terms of the MPI call's.
Binding = tuple[Held | None, ...]
_OWN: Binding = tuple(Held(Value("given", number)) for number in range(MAX_ARGUMENTS))


class Word(NamedTuple):
    number: int
    # How many of its low bytes are known.
    width: int


class _Arrival(NamedTuple):
    point: Point
    binding: Binding
    bias: int


class Search:
    """For one thread at one moment. Its methods may raise OSError."""

    def __init__(
        self, files: Files, image: Image, memory: Memory, kept: CallFrames, is_only_thread: bool
    ) -> None:
        self._is_only_thread = is_only_thread
        self.words: dict[int, Word] = {}
        # The index of the MPI function's frame.
        self._own: int | None = None
        self._files, self._image, self._memory = files, image, memory
        self._frames, self._stack = kept
        self._flows_left = _MAX_FLOWS

    def run(self, function: str, wanted: Collection[int]) -> None:
        """Fills `words`, by position. It looks no further once it has those `wanted`."""
        entries = list(self._entries(function))
        for index in reversed(range(len(self._frames))):
            file = self._image.file_at(self._frames[index].pc)
            if not file or not (file.catalogue or file.is_component):
                continue
            for entry in entries:
                if arrivals := list(self._arrive(entry, _OWN, index)):
                    self._own = index
                    self._descend(arrivals, index, wanted)
                    if not self._has(wanted):
                        self._ask_caller(entry, index + 1)
                    return

    def inner_words(self) -> set[int]:
        """What the MPI function and its nearest callees have put in their saved registers."""
        if self._own is None or self._own + 1 == len(self._frames):
            return set()
        own = self._frames[max(self._own - _NEAR_FRAMES, 0) : self._own + 1]
        words = {
            word for frame in own if RAX not in frame.registers for word in frame.registers.values()
        }
        return words - set(self._frames[self._own + 1].registers.values())

    def read(self, address: int, size: int) -> bytes:
        """From the copy of the stack where that has it, since the thread may have moved on."""
        return self._copied(address, size) or self._memory.read(address, size)

    def _has(self, wanted: Collection[int]) -> bool:
        return all(position in self.words for position in wanted)

    def _entries(self, function: str) -> Iterator[int]:
        for library in self._image.libraries:
            for each in library.catalogue.functions if library.catalogue else ():
                if each.name == function:
                    yield library.mapping.start - library.mapping.offset + each.entry.offset

    def _descend(self, arrivals: list[_Arrival], index: int, wanted: Collection[int]) -> None:
        while arrivals:
            for position, word in _agreed([self._kept(each, index) for each in arrivals]).items():
                self._add(position, word)
            if index == 0 or self._has(wanted):
                return
            index -= 1
            calls = {(each.point.call, each.binding, each.bias) for each in arrivals}
            arrivals = [
                arrival
                for call, binding, bias in calls
                if call
                for arrival in self._follow(call, binding, bias, index, 0)
            ]

    def _add(self, position: int, word: Word) -> None:
        if position not in self.words or self.words[position].width < word.width:
            self.words[position] = word

    def _arrive(self, entry: int, binding: Binding, index: int, jumps: int = 0) -> list[_Arrival]:
        """The ways from a function's entry to where a frame stands."""
        file, bias = self._file_at(entry)
        self._flows_left -= 1
        self._memory.check_limits()
        if not file or jumps > _MAX_JUMPS or self._flows_left < 0:
            return []
        flow = self._files.flow(self._image.pid, file, entry - bias)
        if flow is None:
            return []
        frame = self._frames[index]
        # Only the thread's innermost frame has its scratch registers.
        if point := flow.at(frame.pc - bias, is_in_call=RAX not in frame.registers):
            return [_Arrival(point, binding, bias)]
        return [
            arrival
            for jump in flow.exits.values()
            for arrival in self._follow(jump, binding, bias, index, jumps + 1)
        ]

    def _follow(
        self, transfer: Transfer, binding: Binding, bias: int, index: int, jumps: int
    ) -> list[_Arrival]:
        target = self._number(_bound(transfer.target and Held(transfer.target), binding, bias))
        if target is None:
            return []
        passed = tuple(_bound(argument, binding, bias) for argument in transfer.arguments)
        return self._arrive(target, passed, index, jumps)

    def _file_at(self, address: int) -> tuple[LoadedFile | None, int]:
        file = self._image.file_at(address)
        bias = self._files.bias(self._image.pid, file) if file else None
        return (None, 0) if bias is None else (file, bias)

    def _number(self, held: Held | None) -> int | None:
        """Of an address, which is a constant or comes from the arguments that are known."""
        if held is None or held.width < WORD:
            return None
        kind, number, base = held.value
        if kind == "given":
            word = self.words.get(number)
            return word.number if word and word.width == WORD else None
        start = 0 if base is None else self._number(Held(base))
        if start is not None and kind == "loaded":
            with contextlib.suppress(OSError):
                return self._memory.pointer(start + number)
        return start + number if start is not None and kind == "sum" else None

    def _kept(self, arrival: _Arrival, index: int) -> dict[int, Word]:
        """The arguments that a frame holds. One whose copies differ is left out."""
        copies = []
        for held, number in self._contents(arrival.point, index):
            if held.value.kind == "given":
                bound = _bound(held, arrival.binding, arrival.bias)
                if bound and bound.value.kind == "given":
                    copies.append((bound.value.number, _word(number, bound.width)))
        found = dict(sorted(copies, key=lambda copy: copy[1].width))
        wrong = {at for at, word in copies if word != _word(found[at].number, word.width)}
        return {position: word for position, word in found.items() if position not in wrong}

    def _contents(self, point: Point, index: int) -> Iterator[tuple[Held, int]]:
        registers, state = self._frames[index].registers, point.state
        top = state.top_of_stack()
        origins = {top.origin: registers[RSP] - top.offset} if top else {}
        if index + 1 < len(self._frames):
            above = self._frames[index + 1].registers[RSP]
            if origins.setdefault(FRAME, above) != above:
                return
        for register, held in state.registers.items():
            if register in registers:
                yield held, registers[register]
        for slot, held in state.slots.items():
            address = origins.get(slot.origin, 0) + slot.offset
            is_safe = address >= registers[RSP] and state.is_private(slot)
            if is_safe and (data := self._copied(address, held.width)):
                yield held, int.from_bytes(data, "little")

    def _ask_caller(self, entry: int, index: int) -> None:
        """It may have passed a constant, or a value that it still has."""
        if index >= len(self._frames):
            return
        file, bias = self._file_at(self._frames[index].pc)
        if not file:
            return
        point = self._files.before_call(self._image.pid, file, self._frames[index].pc - bias)
        if not point or not point.call:
            return
        contents = {held.value: _word(n, held.width) for held, n in self._contents(point, index)}
        contents[FILE] = Word(bias, WORD)
        if top := point.state.top_of_stack():
            contents[top.origin] = Word(self._frames[index].registers[RSP] - top.offset, WORD)
        target = point.call.target and Held(point.call.target)
        if not self._leads_to(self._number(_bound(target, (), bias)), entry):
            return
        # Another thread may have changed a variable that is not on this one's stack, unless it is
        # the argument of a Fortran call.
        is_settled = self._is_only_thread or file.contents.imports.is_fortran_binding
        for position, argument in enumerate(point.call.arguments):
            word = argument and self._evaluate(argument.value, contents, is_settled)
            if argument and word:
                self._add(position, _word(word.number, min(word.width, argument.width)))

    def _leads_to(self, target: int | None, entry: int) -> bool:
        """Directly or through the PLT. A function between them may have changed the arguments."""
        if target is None:
            return False
        file, bias = self._file_at(target)
        if file and not 0 <= entry - target <= _MAX_SKIPPED_BYTES:
            address = target - bias
            slot = self._files.learn(
                self._image.pid, file, ("stub", address), lambda elf: elf.plt_slot(address)
            )
            target = 0 if slot is None else self._memory.pointer(slot + bias)
        return 0 <= entry - target <= _MAX_SKIPPED_BYTES

    def _evaluate(self, value: Value, contents: dict[Value, Word], is_settled: bool) -> Word | None:
        if value in contents:
            return contents[value]
        kind, number, base = value
        start = Word(0, WORD) if base is None else self._evaluate(base, contents, is_settled)
        if start and kind == "sum":
            return _word(start.number + number, start.width)
        if not start or kind != "loaded" or start.width < WORD:
            return None
        with contextlib.suppress(OSError):
            read = self.read if is_settled else self._copied
            if data := read(start.number + number, WORD):
                return Word(int.from_bytes(data, "little"), WORD)
        return None

    def _copied(self, address: int, size: int) -> bytes | None:
        start = address - self._frames[0].registers[RSP]
        return self._stack[start : start + size] if 0 <= start <= len(self._stack) - size else None


def _word(number: int, width: int) -> Word:
    return Word(number % (1 << 8 * width), width)


def _agreed(findings: list[dict[int, Word]]) -> dict[int, Word]:
    first, *others = findings
    return {at: word for at, word in first.items() if all(each.get(at) == word for each in others)}


def _bound(held: Held | None, binding: Binding, bias: int) -> Held | None:
    """A function's value in terms of the MPI call's arguments and the process's addresses."""
    if held is None:
        return None
    kind, number, base = held.value
    if kind == "given":
        outer = binding[number] if 0 <= number < len(binding) else None
        return outer and Held(outer.value, min(outer.width, held.width))
    if kind == "file":
        return Held(plus(None, bias))
    if base is None:
        return held if kind == "sum" else None
    start = _bound(Held(base), binding, bias)
    if start and kind == "sum":
        return Held(plus(start.value, number), min(start.width, held.width))
    if start and start.width == WORD:
        inner, offset = split(start.value)
        return Held(Value("loaded", offset + number, inner), held.width)
    return None

"""A probe in the middle of an instruction would crash the job, so objdump checks every one."""

import re

import pytest

from mpitrace.profile.selection import is_local
from mpitrace.target import prologue
from mpitrace.target.catalogue import read_catalogue
from mpitrace.target.elf import ElfFile
from support.processes import run


def stack_words_by_offset(code, path):
    """Where each instruction starts, and the words pushed before it, as far as the first jump."""
    path.write_bytes(b"".join(each.ljust(128, b"\x90") for each in code))
    listing = run(["objdump", "-D", "-bbinary", "-mi386:x86-64", "--no-show-raw-insn", path]).stdout
    found = [{} for _ in code]
    for address, text in re.findall(r"(?m)^ *(\w+):\t(.*)", listing):
        number, offset = divmod(int(address, 16), 128)
        if offset == 0:
            words = 0
        if words is None:
            continue
        found[number][offset] = words
        if text.startswith("push"):
            words += 1
        elif lowered := re.match(r"sub +\$(\w+),%rsp", text):
            words += int(lowered[1], 16) // 8
        elif re.match(r"j|call|ret|pop|.*,%[re]sp$", text):
            words = None
    return found


def test_every_function_of_a_real_library_has_a_sound_inner_probe(mpi, tmp_path):
    with open(mpi.library, "rb") as file:
        elf = ElfFile(file.fileno())
        functions = read_catalogue(elf, elf.dynamic_symbols(), is_program=False).functions
        probed = [function for function in functions if function.inner]
        starts = [prologue.jump_target(elf.read, f.entry) or f.entry.offset for f in probed]
        expected = stack_words_by_offset([elf.read(at, 96) for at in starts], tmp_path / "code")
    for function, start, words in zip(probed, starts, expected, strict=True):
        assert words[function.inner.offset - start] == function.inner.stack_words, function
    inner = [function.inner.offset for function in probed]
    assert len(set(inner)) == len(inner) and not set(inner) & {f.entry.offset for f in functions}
    missing = [f.name for f in functions if not (f.inner or f.forwards or is_local(f.name))]
    assert not missing


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("55 4889e5 4157", (4, False, 1)),  # push; mov; push
        ("f30f1efa 4157 4156", (6, False, 1)),  # endbr64; push; push
        ("4883ec18 89f8 c3", (4, True, 3)),  # sub; mov; ret
        ("488b0500000000 803800 7405", (7, True, 0)),  # mov; cmp; je
        ("4c8d542408 4883e4e0 55", (5, True, 0)),  # lea; and, which moves the stack; push
        ("4889fc 55", None),  # mov to the stack pointer
        ("c5f877 55", (3, False, 0)),  # vzeroupper; push
        ("31c0 ffc0 39f8 7cfa c3", None),  # the second instruction begins a loop
        ("53 ffc8 0f85f8ffffff 5b c3", None),
        ("06 55", None),  # no instruction
    ],
)
def test_prologues(code, expected):
    point = inner_point(code)
    assert (point and point[:3]) == expected


@pytest.mark.parametrize(
    ("code", "overwritten", "earlier"),
    [
        ("4157 4989ff 4156", set(), None),  # push; mov to r15; push
        ("4883ec08 4189c9 4889f1 50", {3, 5}, 4),  # sub; mov to r9d; mov to rcx; push
        ("4881faffffff7f 7f05", set(), None),  # cmp with rdx; jg
        ("4885f6 7405", set(), None),  # test of rsi; je
        ("ba01000000 55", {2}, None),  # mov to edx; push
        ("55 31ff 80c501 53", {0, 3}, 1),  # push; xor of edi; add to ch; push
    ],
)
def test_a_point_says_which_arguments_are_gone(code, overwritten, earlier):
    point = inner_point(code)
    assert point.overwritten == overwritten
    assert (point.earlier and point.earlier.offset) == earlier


def inner_point(code):
    padded = bytes.fromhex(code).ljust(64, b"\xcc")

    def read(offset, size):
        return padded[offset : offset + size]

    return prologue.inner_point(read, prologue.entry_point(read, 0))

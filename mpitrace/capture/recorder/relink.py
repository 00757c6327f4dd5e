"""Links the recorder into a program whose MPI library is static."""

import re
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from mpitrace.bundle import bundle_root, read_defines
from mpitrace.errors import MpitraceError
from mpitrace.target.elf import ElfError, ElfFile
from mpitrace.target.names import call_name

_LONGJMPS = ("longjmp", "_longjmp", "siglongjmp", "__longjmp_chk")
# Tells the library's family. Open MPI's marks are always linked.
_MPICH_MARK = read_defines("record/mpitrace_abi.h")["MPICH_SYMBOL"]
_STRIP_FLAGS = ("-s", "--strip-all", "-strip-all")
_EXAMPLE = "Give the command that links the program, as in `mpitrace link -- mpicc a.o -o app`."


def link(words: Sequence[str]) -> bool:
    """Returns whether the program has an MPI library in it. Raises CalledProcessError."""
    if not {"-c", "-S", "-E", "-r", "-shared"}.isdisjoint(words):
        raise MpitraceError("the command does not link a program.", _EXAMPLE)
    program = output_of(words)
    # A first link shows which of the library's functions the program needs.
    _run(with_queries(keeping_symbols(words)), stderr=subprocess.PIPE)
    try:
        wrapped, mark = symbols_to_wrap(program), keeping_mark(program)
    except (OSError, ElfError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise MpitraceError(f"cannot read the program {program}: {cause}.", _EXAMPLE) from None
    if not wrapped:
        _run(words)
        return False
    with tempfile.TemporaryDirectory(prefix="mpitrace-link-") as folder:
        # A language that the command names would apply to the added files too.
        by_suffix = ["-x", "none"] if "-x" in words else []
        _run([*words, *mark, *by_suffix, *wrapping_arguments(wrapped, Path(folder))])
    return True


def _run(words: Sequence[str], stderr: int | None = None) -> None:
    try:
        subprocess.run(words, stderr=stderr, check=True)
    except OSError as error:
        raise MpitraceError(f"cannot run {words[0]}: {error.strerror}.", _EXAMPLE) from None


def keeping_symbols(command: Sequence[str]) -> list[str]:
    """The command without the options that strip the program."""
    words = []
    for word in command:
        if word.startswith("-Wl,"):
            flags = [flag for flag in word.split(",")[1:] if flag not in _STRIP_FLAGS]
            words += [",".join(["-Wl", *flags])] if flags else []
        elif word not in _STRIP_FLAGS:
            words.append(word)
        elif words[-1:] == ["-Xlinker"]:
            words.pop()
    return words


def with_queries(command: Sequence[str]) -> list[str]:
    """The command, made to link all that `--messages` needs of the library."""
    listing = (bundle_root() / "share/record/queries.def").read_text()
    names = re.findall(r"^QUERY\((\w+),", listing, re.MULTILINE)
    symbols = [*(f"PMPI_{name}" for name in names), _MPICH_MARK]
    return [*command, *(f"-Wl,--undefined={symbol}" for symbol in symbols)]


def keeping_mark(program: Path) -> list[str]:
    """Asks for the mark again only if there is one, or the recorder's weak reference would fail."""
    with program.open("rb") as file:
        marks = ElfFile(file.fileno()).all_symbols().starting_with(_MPICH_MARK)
    return [f"-Wl,--undefined={mark.name}" for mark in marks if mark.defined and mark.is_global]


def symbols_to_wrap(program: Path) -> dict[str, str]:
    """Each name that references use, and the function that it leads to. Raises ElfError.

    Empty if the program has no MPI library in it.
    """
    with program.open("rb") as file:
        table = ElfFile(file.fileno()).all_symbols()
    found = list(table.starting_with("MPI", "PMPI", "__wrap_MPI", *_LONGJMPS))
    defined = {each.name for each in found if each.defined and each.is_function and each.is_global}
    calls = sorted(filter(call_name, defined))
    if not any(name.startswith("P") for name in calls):
        return {}
    wrapped = {each.name: each.name for each in found if each.name in _LONGJMPS and each.is_global}
    for name in calls:
        if f"__wrap_{name}" not in defined:
            wrapped[name] = name
        elif f"P{name}" in defined:
            # Another tool has this wrapper, so ours goes where that one passes the call on.
            wrapped[f"__real_{name}"] = f"P{name}"
    return wrapped


def wrapping_arguments(wrapped: dict[str, str], folder: Path) -> list[str]:
    """Writes the stubs and the linker's options in `folder`, and returns the arguments to add."""
    stubs = "".join(
        f"    .globl __wrap_{name}\n    .type __wrap_{name}, %function\n"
        f"__wrap_{name}:\n    STUB {index}\n"
        for index, name in enumerate(wrapped)
    )
    targets = list(enumerate(wrapped.values()))
    entries = "".join(f"    .quad .Lname{index}, __real_{name}\n" for index, name in targets)
    names = "".join(f'.Lname{index}:\n    .asciz "{name}"\n' for index, name in targets)
    source, options = folder / "mpitrace_stubs.S", folder / "options"
    source.write_text(
        f'#include "{bundle_root()}/share/recorder/arch.h"\n'
        f"    .text\n    .p2align 4\n    .cfi_startproc\n{stubs}    .cfi_endproc\n"
        f"    .data\n    .p2align 3\n    .globl mpitrace_wrapped\n    .hidden mpitrace_wrapped\n"
        f"mpitrace_wrapped:\n{entries}    .quad 0, 0\n{names}"
        f'    .section .note.GNU-stack, "", %progbits\n'
    )
    # An archive may come before the stubs, by when wrapping has hidden the need for its members.
    options.write_text(
        "".join(f"--wrap={name} --undefined={target}\n" for name, target in wrapped.items())
    )
    archive = bundle_root() / "lib/libmpitrace-linked.a"
    whole = ["-Wl,--whole-archive", str(archive), "-Wl,--no-whole-archive"]
    return [str(source), f"-Wl,@{options}", *whole, "-pthread"]


def output_of(command: Sequence[str]) -> Path:
    """The file that a compiler's command line makes."""
    words = [part for word in command for part in _expanded(word)]
    apart = [word for previous, word in pairwise(words) if previous in ("-o", "--output")]
    # Less certain, since other options begin alike, such as Intel's -opt-report.
    matches = (re.fullmatch(r"(?:-o(?!penmp)|--output=)(.+)", word) for word in words)
    joined = [match[1] for match in matches if match]
    return Path((apart or joined or ["a.out"])[-1])


def _expanded(word: str) -> list[str]:
    try:
        return shlex.split(Path(word[1:]).read_text()) if word.startswith("@") else [word]
    except (OSError, ValueError):
        return [word]

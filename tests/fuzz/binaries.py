"""The fuzz targets that read ELF files and machine code."""

import contextlib

import numpy as np

from fuzz.scratch import scratch_file, strictly
from mpitrace.capture.bpf.exits import description
from mpitrace.capture.bpf.literals import names_in
from mpitrace.capture.bpf.program import EXIT
from mpitrace.stacks.arguments.flow import Flow, before_call
from mpitrace.target import image, prologue
from mpitrace.target.catalogue import read_catalogue
from mpitrace.target.code import Code
from mpitrace.target.components import find_components
from mpitrace.target.elf import ElfError, ElfFile
from mpitrace.target.exits import find_exits
from support import elf
from support.paths import ROOT
from support.programs import build

SMALL_MPI = ROOT / "tests/conformance/programs/small_mpi.c"


def elf_file(data):
    with scratch_file("elf", data).open("rb") as file, strictly():
        for is_program in (False, True):
            contents = image._read_contents(file.fileno(), is_program, "mca_a_b.so")
            if contents.evidence and is_program:
                assert find_components([("/a/b", contents.evidence)] * 2) == [False] * 2
            catalogue = contents.catalogue
            for function in catalogue.functions if catalogue else ():
                for point in filter(None, (function.entry, function.inner)):
                    assert 0 <= point.offset < len(data)
                    catalogue.owns(point.offset)


def elf_seeds():
    small = [
        "-shared",
        "-fPIC",
        "-Wl,-z,noseparate-code,-z,max-page-size=16,-z,common-page-size=16",
    ]
    names = ["PMPI_Init", "MPI_Send", "MPI_Send_c", "mpi_send_", "main", "MPIR_Dup_fn"]
    names += ["ompi_version_string", "ompi_mpi_comm_world_addr", "ompi_mpi_op_no_op_addr"]
    return [
        build(None, SMALL_MPI, flags=small, name="small.so").read_bytes(),
        elf.library(names, b"\xeb\x02\x55\xc3"),
        elf.library(["MPI_Send", "dlsym", "__cxa_throw"], defined=False),
    ]


def function_exits(data):
    with scratch_file("exits", data).open("rb") as file, contextlib.suppress(ElfError):
        library = ElfFile(file.fileno())
        catalogue = read_catalogue(library, library.dynamic_symbols(), is_program=False)
        functions = catalogue.functions if catalogue else ()
        for found in filter(None, find_exits(library, functions, functions).values()):
            assert all(0 <= point.offset < len(data) for point in found.points)
            np.array([description(point) for point in found.points], EXIT)


def exits_seeds():
    flags = ["-shared", "-s", "-Wl,-z,noseparate-code,-z,max-page-size=16,-z,common-page-size=16"]
    return [build(None, ROOT / "tests/returns/programs/shapes.S", flags=flags).read_bytes()]


def argument_flow(data):
    with scratch_file("flow", data).open("rb") as file, contextlib.suppress(ElfError):
        library = ElfFile(file.fileno())
        library.writable_data()
        symbols = list(library.dynamic_symbols().starting_with("entry_", "after_"))[:64]
        for symbol in symbols:
            with contextlib.suppress(ElfError):
                if symbol.name.startswith("after_"):
                    before_call(Code(library), symbol.address)
                    continue
                flow = Flow(Code(library), symbol.address)
                for other in symbols:
                    point = flow.at(other.address, is_in_call=True)
                    assert point is None or point.call


def flow_seeds():
    flags = ["-shared", "-s", "-Wl,-z,noseparate-code,-z,max-page-size=16,-z,common-page-size=16"]
    return [build(None, ROOT / "tests/arguments/flows.S", flags=flags).read_bytes()]


def first_instructions(data):
    code = data[:64].ljust(1280, b"\xcc")

    def read(offset, size):
        assert offset >= 0 and offset + size <= len(code)
        return code[offset : offset + size]

    entry = prologue.entry_point(read, 0)
    prologue.jump_target(read, entry)
    prologue.leaves_the_file(read, 0)
    if inner := prologue.inner_point(read, entry):
        assert entry.offset < inner.offset and 0 <= inner.stack_words <= 255
        assert inner.earlier is None or entry.offset < inner.earlier.offset <= inner.offset


def string_literals(data):
    assert all(name.removesuffix("_c").encode() in data.lower() for name in names_in(data))

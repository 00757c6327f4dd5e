"""Names, files and lines, from files that are sound and from files that are not."""

import os
import random
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from elftools.elf.elffile import ELFFile
from sample.common import PROGRAMS, site_line

from mpitrace.profile.values import Location
from mpitrace.stacks.names import readable_name
from support.processes import PATIENCE
from support.programs import build


@pytest.fixture
def library(tmp_path):
    built = build(None, PROGRAMS / "names.cc", flags=["-shared", "-fPIC"])
    return Path(shutil.copy(built, tmp_path / "libnames.so"))


def offsets_of(path, name, table=".symtab"):
    with path.open("rb") as file:
        elf = ELFFile(file)
        symbols = elf.get_section_by_name(table).iter_symbols()
        symbol = next(symbol for symbol in symbols if name in symbol.name)
        start = next(elf.address_offsets(symbol["st_value"]))
        return range(start, start + symbol["st_size"])


def add(symbolizer, path):
    with path.open("rb") as file:
        symbolizer.add_module(path, path.name, file.fileno())


def locate_all(symbolizer, key, offsets):
    for offset in offsets:
        symbolizer.locate(key, offset)
    symbolizer.settle(PATIENCE)
    return [symbolizer.locate(key, offset) for offset in offsets]


def test_a_deleted_file_gives_functions_and_lines(symbolizer, library):
    offsets = offsets_of(library, "compute")
    add(symbolizer, library)
    library.unlink()
    assert symbolizer.locate(library, offsets[0]) == Location("libnames.so", offsets[0])
    places = locate_all(symbolizer, library, offsets)
    assert places[0].function == "physics::Pair::compute"
    assert {place.function for place in places} == {"physics::Pair::compute", "inlined"}
    assert {Path(place.file).name for place in places} == {"names.cc"}
    assert site_line("names.cc") in {place.line for place in places if place.function == "inlined"}


def test_a_stripped_function_does_not_take_its_neighbour_s_name(symbolizer, library):
    offsets = [offsets_of(library, name)[1] for name in ("hidden", "callee")]
    subprocess.run(["strip", library], check=True)
    add(symbolizer, library)
    assert [p.function for p in locate_all(symbolizer, library, offsets)] == [None, "callee"]


def test_the_system_s_debug_files_are_found(symbolizer):
    if not any(Path("/usr/lib/debug/.build-id").glob("*/*.debug")):
        pytest.skip("libc6-dbg is not installed")
    [libc] = {Path(m.path) for m in psutil.Process().memory_maps() if "/libc.so" in m.path}
    add(symbolizer, libc)
    [place] = locate_all(symbolizer, libc, offsets_of(libc, "getenv", ".dynsym")[:1])
    assert "getenv" in place.function and Path(place.file).name.endswith("getenv.c")


def test_a_link_to_a_fifo_is_not_followed(symbolizer, library, workdir):
    fifo, link = workdir / "fifo", workdir / "link"
    os.mkfifo(fifo)
    link.write_bytes(bytes(fifo) + b"\0" + b"\1" * 20)
    subprocess.run(["objcopy", f"--add-section=.gnu_debugaltlink={link}", library], check=True)
    add(symbolizer, library)
    [place] = locate_all(symbolizer, library, offsets_of(library, "callee")[:1])
    assert (place.function, place.line) == ("callee", None)


def test_damaged_files_and_a_killed_helper_do_not_affect_a_sound_file(symbolizer, library):
    offsets, sound, chance = offsets_of(library, "compute"), library.read_bytes(), random.Random(7)
    for number in range(40):
        data = bytearray(sound[: chance.choice([len(sound), chance.randrange(len(sound))])])
        for _ in range(200):
            data[chance.randrange(len(data))] = chance.randrange(256)
        damaged = library.with_name(f"damaged{number}")
        damaged.write_bytes(data)
        add(symbolizer, damaged)
        assert [p.offset for p in locate_all(symbolizer, damaged, offsets)] == list(offsets)
        symbolizer.drop_module(damaged)
    symbolizer.settle(PATIENCE)
    [helper] = [p for p in psutil.Process().children() if p.name().startswith("mpitrace-symbol")]
    helper.send_signal(signal.SIGKILL)
    add(symbolizer, library)
    assert locate_all(symbolizer, library, offsets)[0].line is not None


@pytest.mark.parametrize(
    ("symbol", "file", "name"),
    [
        ("LAMMPS_NS::PairLJCut::compute(int, int)", None, "LAMMPS_NS::PairLJCut::compute"),
        ("void run<1, A<int> >(void (*)(int)) [clone .cold]", None, "run<1, A<int>>"),
        ("(anonymous namespace)::Grid::at(int) const", None, "Grid::at"),
        ("main::{lambda(int)#1}::operator()(int) const", None, "main::{lambda#1}"),
        ("label[abi:cxx11]()", None, "label"),
        ("halo.constprop.0.isra.0", None, "halo"),
        ("read@@GLIBC_2.2.5", None, "read"),
        ("__solver_MOD_exchange", None, "solver::exchange"),
        ("solver_mp_exchange_", None, "solver::exchange"),
        ("step_", "main.F90", "step"),
        ("step_", "main.c", "step_"),
    ],
)
def test_symbols_read_as_in_the_source(symbol, file, name):
    assert readable_name(symbol, file) == name

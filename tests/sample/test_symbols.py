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
from mpitrace.stacks.tail_calls import with_tail_calls
from support.processes import PATIENCE
from support.programs import build
from support.requirements import require_program, require_root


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


def test_inlined_functions_are_frames_with_their_owners(symbolizer, library):
    offsets = offsets_of(library, "compute")
    add(symbolizer, library)
    locate_all(symbolizer, library, offsets)
    stacks = [symbolizer.frames(library, offset) for offset in offsets]
    host = ("physics::Pair::compute", "user", False)
    assert {tuple((at.function, at.owner, at.inlined) for at in stack) for stack in stacks} == {
        (host,),
        (("inlined", "user", True), host),
        (("std::vector<...>::size", "runtime", True), host),
    }
    [calling_line] = {stack[1].line for stack in stacks if len(stack) > 1}
    source = (PROGRAMS / "names.cc").read_text().splitlines()
    assert "inlined(forces[index])" in source[calling_line - 1]


def split_debug_file(library, debug_file):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["objcopy", "--only-keep-debug", library, debug_file], check=True)
    link = f"--add-gnu-debuglink={debug_file}"
    subprocess.run(["objcopy", "--strip-all", link, library], check=True)


def line_of_hidden(symbolizer, library, offset):
    add(symbolizer, library)
    [place] = locate_all(symbolizer, library, [offset])
    symbolizer.drop_module(library)
    return place.line if place.function == "hidden" else None


@pytest.mark.parametrize(("folder", "build_id"), [(".", "sha1"), (".debug", "none")])
def test_a_debug_file_beside_its_module_is_used_if_it_matches(
    folder, build_id, symbolizer, tmp_path
):
    flags = ["-shared", "-fPIC", f"-Wl,--build-id={build_id}"]
    library = Path(shutil.copy(build(None, PROGRAMS / "names.cc", flags=flags), tmp_path))
    offset, debug_file = offsets_of(library, "hidden")[1], tmp_path / folder / "names.debug"
    line = line_of_hidden(symbolizer, library, offset)
    split_debug_file(library, debug_file)
    assert line_of_hidden(symbolizer, library, offset) == line is not None

    elsewhere = debug_file.rename(tmp_path / "elsewhere")
    debug_file.symlink_to(elsewhere)
    assert line_of_hidden(symbolizer, library, offset) is None
    debug_file.unlink()
    shutil.copy(build(None, PROGRAMS / "names.cc", flags=[*flags, "-gdwarf-4"]), debug_file)
    assert line_of_hidden(symbolizer, library, offset) is None


def test_another_user_s_debug_file_is_not_opened(symbolizer, library):
    require_root()
    offset = offsets_of(library, "hidden")[1]
    split_debug_file(library, library.with_suffix(".debug"))
    os.chown(library, 65534, 65534)
    assert line_of_hidden(symbolizer, library, offset) is None


def test_the_part_that_dwz_splits_off_is_found(symbolizer, library):
    offsets, twin = offsets_of(library, "compute"), shutil.copy(library, library.with_name("twin"))
    dwz = [require_program("dwz"), "--relative", "--multifile", library.with_name("shared.debug")]
    subprocess.run([*dwz, library, twin], check=True)
    assert library.with_name("shared.debug").exists()
    add(symbolizer, library)
    assert "inlined" in {place.function for place in locate_all(symbolizer, library, offsets)}


def test_debug_files_are_found_in_the_rank_s_mount_namespace(symbolizer, library, start, tmp_path):
    require_root()
    offset, folder = offsets_of(library, "hidden")[1], tmp_path / "debug"
    split_debug_file(library, folder / library.with_suffix(".debug").relative_to("/"))
    script = 'mount --bind "$0" /usr/lib/debug && echo mounted >&2 && exec sleep infinity'
    rank = start(["unshare", "--mount", "sh", "-c", script, folder])
    rank.wait_for_line("mounted")
    assert line_of_hidden(symbolizer, library, offset) is None
    with library.open("rb") as file:
        symbolizer.add_module("contained", library.name, file.fileno(), rank.pid)
    assert locate_all(symbolizer, "contained", [offset])[0].function == "hidden"


@pytest.mark.parametrize("flags", [["-O0"], ["-O0", "-g0"], ["-O2"]], ids=" ".join)
def test_a_thin_function_with_several_callers_is_marked(flags, symbolizer):
    library = build(None, PROGRAMS / "wrappers.c", flags=["-shared", "-fPIC", *flags])
    with library.open("rb") as file:
        text = ELFFile(file).get_section_by_name(".text")
        offsets = range(text["sh_offset"], text["sh_offset"] + text["sh_size"])
    add(symbolizer, library)
    locate_all(symbolizer, library, offsets)
    frames = {at for offset in offsets for at in symbolizer.frames(library, offset)}
    assert {"exchange", "used_once"} < {at.function for at in frames}
    assert {at.function for at in frames if at.wrapper} == {"thin"}


def test_functions_that_left_by_a_jump_are_put_back(symbolizer):
    library = build(None, PROGRAMS / "jumps.c", flags=["-shared", "-fPIC", "-O2"])
    add(symbolizer, library)
    calls = offsets_of(library, "step")
    names = ("outer", "middle", "inner")
    inside = [offsets_of(library, name)[1] for name in names]
    locate_all(symbolizer, library, [*calls, *inside])
    [call] = [at for offset in calls if (at := symbolizer.frames(library, offset)).jumps]
    stacks = [
        [at for part in with_tail_calls([symbolizer.frames(library, offset), call]) for at in part]
        for offset in inside
    ]
    assert [[at.function for at in stack] for stack in stacks] == [
        ["outer", "step"],
        ["middle", "outer", "step"],
        ["inner", "middle", "outer", "step"],
    ]
    assert stacks[-1][-2].line == site_line("jumps.c")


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
        ("__mesh.io_MOD_save", None, "mesh.io::save"),
        ("solver_IP_inner_", None, "solver::inner"),
        ("_QMsolverPexchange", None, "solver::exchange"),
        ("_QMsolverFstepPinner", None, "solver::step::inner"),
        ("_QPstep", None, "step"),
        ("relax._omp_fn.3", None, "relax"),
        ("__sin_fma", None, "sin"),
        (
            "Foam::fvMatrix<Foam::Vector<double> >::solve()",
            None,
            "Foam::fvMatrix<Vector<double>>::solve",
        ),
        ("a::B<int> sum<std::map<long, std::list<long> >, double>(int)", None, "sum<...>"),
        ("bool Grid::operator< <int>(Grid const&) const", None, "Grid::operator< <int>"),
        ("Grid::operator<<(int)", None, "Grid::operator<<"),
        ("Grid::operator->() const", None, "Grid::operator->"),
        ("operator new(unsigned long)", None, "operator new"),
        ("halo(int)::Buffer::~Buffer()", None, "halo::Buffer::~Buffer"),
        ("cut_short<std::vector<in", None, "cut_short"),
        ("step_", "main.F90", "step"),
        ("step_", "main.c", "step_"),
    ],
)
def test_symbols_read_as_in_the_source(symbol, file, name):
    assert readable_name(symbol, file) == name

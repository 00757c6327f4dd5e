"""Building against the installed library, in each of the ways that are offered."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from native.builds import HERE

from mpitrace.bundle import bundle_root
from support.processes import run

SOURCE = HERE / "cases/wrapped_main.c"
WRAPPED_STATUS = 10


@pytest.fixture
def moved_prefix(tmp_path):
    prefix = tmp_path / "some where"
    for folder in "lib", "include":
        shutil.copytree(bundle_root() / folder, prefix / folder)
    return prefix


def test_build_flags_make_a_program_that_runs(mpitrace, tmp_path):
    flags = mpitrace("build-flags", "--cflags", "--libs").stdout.split()
    run(["gcc", SOURCE, "-o", tmp_path / "program", *flags])
    run([tmp_path / "program"], status=WRAPPED_STATUS)
    assert "[libgotcha.so.2]" in run(["readelf", "-d", tmp_path / "program"]).stdout


def test_libdir_holds_the_library(mpitrace):
    assert mpitrace("build-flags", "--libdir").stdout == f"{bundle_root() / 'lib'}\n"


@pytest.mark.parametrize("options", [[], ["--libdir", "--libs"]])
def test_build_flags_says_what_to_choose(mpitrace, options):
    assert "--libdir alone" in mpitrace("build-flags", *options, status=2).stderr


def test_pkg_config_follows_a_moved_prefix(moved_prefix, tmp_path):
    env = {"PKG_CONFIG_PATH": moved_prefix / "lib/pkgconfig"}
    flags = shlex.split(run(["pkg-config", "--cflags", "--libs", "gotcha = 2.4.2"], env=env).stdout)
    run(["gcc", SOURCE, "-o", tmp_path / "program", *flags])
    env = {"LD_LIBRARY_PATH": moved_prefix / "lib"}
    run([tmp_path / "program"], status=WRAPPED_STATUS, env=env)


def test_the_cmake_package_follows_a_moved_prefix(moved_prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.18)
        project(tool C)
        find_package(gotcha 2.0 REQUIRED)
        add_executable(by_target {SOURCE})
        target_link_libraries(by_target gotcha)
        add_executable(by_variables {SOURCE})
        target_include_directories(by_variables PRIVATE ${{gotcha_INCLUDE_DIRS}})
        target_link_libraries(by_variables ${{gotcha_LIBRARIES}})
    """)
    build = tmp_path / "build"
    run(["cmake", "-GNinja", "-S", tmp_path, "-B", build, f"-DCMAKE_PREFIX_PATH={moved_prefix}"])
    run(["cmake", "--build", build])
    for program in "by_target", "by_variables":
        run([build / program], status=WRAPPED_STATUS)
        assert str(moved_prefix) in run(["ldd", build / program]).stdout


def test_the_cmake_package_has_the_version_that_clients_ask_for(tmp_path):
    """Caliper asks for 2.0, and brahma for 2.1.2."""
    wanted = {"1.0": 1, "2.0": 1, "2.1.2": 1, "2.4.2 EXACT": 1, "2.5": 0, "3": 0}
    script = "cmake_minimum_required(VERSION 3.18)\nproject(tool NONE)\n"
    for request in wanted:
        script += f"find_package(gotcha {request} QUIET PATHS {bundle_root()} NO_DEFAULT_PATH)\n"
        script += f'message("{request}=${{gotcha_FOUND}}")\n'
    (tmp_path / "CMakeLists.txt").write_text(script)
    said = run(["cmake", "-S", tmp_path, "-B", tmp_path / "build"]).stderr
    assert said.splitlines() == [f"{request}={found}" for request, found in wanted.items()]


@pytest.mark.parametrize("language", [["-xc", "-std=c99"], ["-xc++", "-std=c++11"]], ids=str)
@pytest.mark.parametrize("header", ["gotcha/gotcha.h", "gotcha/gotcha_types.h", "mpitrace/hook.h"])
def test_each_header_stands_alone(header, language):
    strict = ["-fsyntax-only", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    run(["gcc", *language, *strict, bundle_root() / "include" / header])


def test_the_library_exports_its_interface_and_imports_nothing_private():
    library = bundle_root() / "lib/libgotcha.so.2"
    headers = "".join(path.read_text() for path in bundle_root().glob("include/*/*.h"))
    declared = set(re.findall(r"\b((?:gotcha|mpitrace_hook)_\w+)\(", headers))
    exported = set(run(["nm", "-D", "--defined-only", "-j", library]).stdout.split())
    assert exported ^ declared == {
        "__gmon_start__",
        "mpitrace_loader_lock",
        "mpitrace_hook_callback",
    }
    assert "GLIBC_PRIVATE" not in run(["readelf", "-VW", library]).stdout


def test_the_manuals_examples_work(tmp_path):
    manual = (HERE.parents[1] / "docs/c-api.md").read_text()
    hook, wrapper = re.findall(r"```c\n(.*?)```", manual, re.S)
    (commands,) = re.findall(r"```sh\n(.*?)```", manual, re.S)
    (tmp_path / "timer.c").write_text(hook)
    (tmp_path / "puts.c").write_text(wrapper + '#include <stdio.h>\nint main(void) { puts(""); }')
    commands += "cc -fno-builtin puts.c $(mpitrace build-flags --cflags --libs) && ./a.out"
    env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    shell = run(["sh", "-ec", commands], cwd=tmp_path, env=env)
    assert float(re.fullmatch(r"nanosleep took (\S+) s\n", shell.stderr)[1]) >= 0.1
    assert shell.stdout == "(empty)\n"

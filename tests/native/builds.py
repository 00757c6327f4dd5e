"""libgotcha in each of the builds that are tested, with the libraries and programs around it."""

import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from mpitrace.bundle import bundle_root
from support.containers import OLD_GLIBC_FLAGS, OLD_RUNTIME, SYSROOT
from support.processes import run
from support.requirements import require_program

HERE = Path(__file__).parent
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
LINKED = ["subject", "first", "second", "versions", "old", "unversioned", "opener"]

# Name: source and flags. Each may link against those before it.
LIBRARIES = {
    "libsubject.so": ["subject.c"],
    "libfirst.so": ["caller.c", "-DCALLER=first_caller", "-lsubject"],
    "libsecond.so": ["caller.c", "-DCALLER=second_caller", "-lsubject", "-fno-plt", "-Wl,-z,now"],
    "libversions.so": ["versions.c", f"-Wl,--version-script={HERE}/libraries/versions.map"],
    "libold.so": ["version_caller.c", "-DCALLER=call_old_version", "-DOLD", "-lversions"],
    "libunversioned.so": ["version_caller.c", "-DCALLER=call_without_version"],
    "libopener.so": ["opener.c", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/private"],
    "private/libinner_opener.so": ["opener.c"],
    "private/libprivate.so": ["plugin.c", "-DVALUE=3"],
    "libplugin_1.so": ["plugin.c", "-DVALUE=1", "-lsubject"],
    "libplugin_2.so": ["plugin.c", "-DVALUE=2", "-lsubject"],
    "libbare.so": ["plugin.c", "-DVALUE=4", "-nostartfiles", "-Wl,--hash-style=sysv"],
    "libinterposer.so": ["interposer.c"],
    "libtool.so": ["tool.c", "-lgotcha"],
    "libmany.so": ["many.S"],
}


@dataclass
class Build:
    """With no `cmake_options`, libgotcha is the installed one."""

    folder: Path
    compiler_prefix: str = ""
    program_flags: list = field(default_factory=list)
    library_flags: list = field(default_factory=list)
    cmake_options: list = field(default_factory=list)
    emulator: list = field(default_factory=list)

    def __post_init__(self):
        for tool in [f"{self.compiler_prefix}g++", *self.emulator[:1]]:
            require_program(tool)
        self.prefix = self._build_libgotcha() if self.cmake_options else bundle_root()
        for subfolder in "private", "other":
            (self.folder / subfolder).mkdir()
        shutil.copy(self.prefix / "lib/libgotcha.so.2", self.folder / "other")
        for name, (source, *flags) in LIBRARIES.items():
            self.library(name, HERE / "libraries" / source, *flags)

    def _build_libgotcha(self):
        build, prefix = self.folder / "build", self.folder / "prefix"
        options = ["-GNinja", "-DCMAKE_BUILD_TYPE=RelWithDebInfo", *self.cmake_options]
        run(["cmake", "-S", HERE, "-B", build, *options])
        run(["cmake", "--build", build])
        run(["cmake", "--install", build, "--prefix", prefix])
        return prefix

    def _compile(self, name, source, flags):
        compiler = self.compiler_prefix + ("g++" if source.suffix == ".cc" else "gcc")
        # Without optimization, no call becomes a jump, which would change who the caller is.
        options = ["-g", "-O0", "-D_GNU_SOURCE", "-pthread", "-Wl,--no-as-needed"]
        for folder in self.prefix / "include", HERE / "libraries", HERE / "cases":
            options.append(f"-I{folder}")
        for folder in self.folder, self.prefix / "lib":
            options += [f"-L{folder}", f"-Wl,-rpath,{folder}"]
        run([compiler, *options, source, "-o", self.folder / name, *flags, "-ldl"])
        return self.folder / name

    def library(self, name, source, *flags):
        return self._compile(name, source, ["-shared", "-fPIC", *self.library_flags, *flags])

    def program(self, source, *flags):
        """Built once for each set of flags."""
        name = re.sub(r"\W", "_", "".join([source.stem, *flags]))
        if (self.folder / name).exists():
            return self.folder / name
        libraries = [f"-l{library}" for library in [*LINKED, "gotcha"]]
        return self._compile(name, source, [*self.program_flags, "-rdynamic", *flags, *libraries])

    def run(self, *command, preload=None, status=0):
        # A sanitizer would otherwise insist on being the first library.
        env = {"ASAN_OPTIONS": "verify_asan_link_order=0"}
        if preload and self.emulator:
            env["QEMU_SET_ENV"] = f"LD_PRELOAD={self.folder / preload}"
        elif preload:
            env["LD_PRELOAD"] = self.folder / preload
        return run([*self.emulator, *command], status=status, cwd=self.folder, env=env)


def installed(folder):
    return Build(folder)


def sanitized(folder):
    return Build(
        folder, program_flags=SANITIZE, cmake_options=[f"-DCMAKE_C_FLAGS={' '.join(SANITIZE)}"]
    )


def aarch64(folder):
    cross = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64"]
    return Build(
        folder,
        compiler_prefix="aarch64-linux-gnu-",
        # Signed return addresses, as in Fedora and Ubuntu.
        library_flags=["-mbranch-protection=standard"],
        cmake_options=[*cross, "-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc"],
        emulator=["qemu-aarch64", "-cpu", "max,pauth-impdef=on", "-L", "/usr/aarch64-linux-gnu"],
    )


def old_glibc(folder):
    """The installed library, in programs that glibc 2.28 loads."""
    libraries = SYSROOT / "lib64"
    loader = require_program(str(libraries / "ld-linux-x86-64.so.2"))
    flags = [
        *OLD_GLIBC_FLAGS,
        f"-L{OLD_RUNTIME}",
        f"-Wl,--disable-new-dtags,-rpath,{libraries}:{OLD_RUNTIME}",
    ]
    return Build(
        folder, library_flags=flags, program_flags=[*flags, f"-Wl,--dynamic-linker={loader}"]
    )


BUILDS = {make.__name__: make for make in (installed, sanitized, aarch64, old_glibc)}
MARKS = {
    "installed": (),
    "sanitized": (),
    **dict.fromkeys(("aarch64", "old_glibc"), pytest.mark.extended),
}

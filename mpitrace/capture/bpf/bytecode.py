"""The BPF programs as BCC compiles them, once for each version and configuration."""

import json
import os
import platform
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mpitrace.bundle import bundle_root
from mpitrace.capture.bpf import compiler, features, support
from mpitrace.capture.bpf.cache import cached

# Joined, since BCC translates the use of maps in the main file only.
_SOURCES = ("messages.c", "trace.c", "calls.c")
# Part of the cache's key, since how BCC is run decides what it makes.
_MAKERS = (__file__, compiler.__file__)
_INSTRUCTION = np.dtype([("code", "u1"), ("registers", "u1"), ("offset", "i2"), ("constant", "i4")])
_LOAD_WIDE, _PSEUDO_MAP_FD = 0x18, 1


class MapShape(NamedTuple):
    kind: int
    key_bytes: int
    value_bytes: int
    capacity: int
    flags: int
    # By which the code refers to it: its descriptor in the compiler's process.
    fd: int


class Bytecode(NamedTuple):
    maps: dict[str, MapShape]
    code: dict[str, bytes]

    def linked(self, function: str, map_fds: Mapping[str, int]) -> bytes:
        """A function's code, for the maps that have these descriptors."""
        fds = {shape.fd: map_fds[name] for name, shape in self.maps.items()}
        code = np.frombuffer(self.code[function], _INSTRUCTION).copy()
        is_map = (code["code"] == _LOAD_WIDE) & (code["registers"] >> 4 == _PSEUDO_MAP_FD)
        code["constant"][is_map] = [fds[fd] for fd in code["constant"][is_map].tolist()]
        return code.tobytes()


def compiled(defines: Mapping[str, int]) -> Bytecode:
    share, bcc = bundle_root() / "share", support.find_bcc()
    defines = {
        **defines,
        "LINUX_VERSION_CODE": features.version_code(),
        "HAS_READ_USER": features.has_read_user(),
        "IS_AARCH64": platform.machine() == "aarch64",
    }
    flags = [f"-D{name}={value:d}" for name, value in sorted(defines.items())]
    files = [*share.glob("bpf/**/*.[ch]"), *share.glob("record/*"), *map(Path, _MAKERS)]
    # BCC sizes a map by the number of CPUs, and chooses helpers by the kernel.
    node = os.uname()[2:], os.sysconf("SC_NPROCESSORS_CONF"), str(bcc), bcc.stat().st_mtime_ns
    inputs = b"\0".join([repr((flags, node)).encode(), *map(Path.read_bytes, sorted(files))])
    result = json.loads(cached(inputs, lambda: _compile(share, bcc, flags)))
    return Bytecode(
        {name: MapShape(**fields) for name, fields in result["maps"].items()},
        {name: bytes.fromhex(text) for name, text in result["code"].items()},
    )


def _compile(share: Path, bcc: Path, flags: list[str]) -> bytes:
    includes = [f"-I{share / 'bpf'}", f"-I{share / 'record'}"]
    try:
        result = subprocess.run(
            [sys.executable, "-ISB", "-Wignore", compiler.__file__, bcc, *includes, *flags],
            input=b"".join((share / "bpf" / name).read_bytes() for name in _SOURCES),
            capture_output=True,
            check=False,
            env={**os.environ, "BCC_KERNEL_SOURCE": str(share / "bpf/kernel")},
            # BCC looks for headers in the working folder first, which may be any user's.
            cwd=share / "bpf",
            # Ctrl-C is for the tracer, and must not read as a failure to compile.
            start_new_session=True,
        )
    except OSError as error:
        raise support.refusal("compile the BPF programs", str(error.strerror)) from None
    if result.returncode == 0 and result.stdout.endswith(b"}\n"):
        return result.stdout
    lines = [line for line in result.stderr.decode(errors="replace").splitlines() if line]
    reasons = [line for line in lines if "error" in line] or lines[-3:]
    reason = " ".join(reasons[:2]) or f"the compiler ended with status {result.returncode}"
    if result.returncode == compiler.CANNOT_LOAD:
        raise support.without_bcc(f"BCC cannot be loaded ({reason}).")
    raise support.refusal("compile the BPF programs", reason)

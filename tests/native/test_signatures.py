"""Arguments and results of any type pass through the trampoline."""

from pathlib import Path

import pytest
from native.builds import HERE
from native.signatures import generate

from support.requirements import require_program

COUNT = 100


def widest_vectors_here():
    flags = Path("/proc/cpuinfo").read_text().split()
    return 64 if "avx512f" in flags else 32 if "avx" in flags else 16


# The trampoline saves vectors in another way on each of these processors.
@pytest.mark.parametrize(
    ("name", "cpu", "widest", "seed"),
    [
        ("installed", None, widest_vectors_here(), 1),
        pytest.param("installed", "Nehalem", 16, 2, marks=pytest.mark.extended),
        pytest.param("installed", "SandyBridge", 32, 3, marks=pytest.mark.extended),
        ("sanitized", None, 16, 4),
        pytest.param("aarch64", None, 32, 5, marks=pytest.mark.extended),
    ],
)
def test_random_signatures(builds, tmp_path, name, cpu, widest, seed):
    build = builds(name)
    flags = [] if name == "aarch64" else {16: [], 32: ["-mavx"], 64: ["-mavx512f"]}[widest]
    library, calls = generate(seed, COUNT, [size for size in (16, 32, 64) if size <= widest])
    for stem, text, needs in ("random", library, []), ("random_calls", calls, ["-lrandom"]):
        (tmp_path / f"{stem}.c").write_text(text)
        build.library(f"lib{stem}.so", tmp_path / f"{stem}.c", "-Wno-psabi", *flags, *needs)
    program = build.program(HERE / "cases/signatures.c", *flags)
    emulator = [require_program("qemu-x86_64"), "-cpu", cpu] if cpu else []
    output = build.run(*emulator, program, "values_arrive_intact").stdout
    assert output == f"{3 * COUNT} callbacks\npassed\n"

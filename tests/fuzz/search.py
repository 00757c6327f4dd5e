"""Searches for an input that breaks one target, guided by coverage.

Usage: PYTHONPATH=tests python -m fuzz.search TARGET [-max_total_time=SECONDS] [LIBFUZZER OPTIONS]

What it finds is saved in tests/fuzz/found, where the tests run it from then on.
"""

import gc
import hashlib
import os
import random
import subprocess
import sys
import tempfile
import traceback
import types
from pathlib import Path

from fuzz import native
from fuzz.damage import damaged
from support.paths import ROOT

PACKAGE = str(ROOT / "mpitrace")

_, name, *options = sys.argv
corpus = Path(tempfile.gettempdir(), f"mpitrace-fuzz-{os.geteuid()}", name)
corpus.mkdir(parents=True, exist_ok=True)
options = [f"-artifact_prefix={native.HERE}/found/{name}-", "-timeout=20", *options, str(corpus)]


def plant(seeds):
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)


if name in native.SOURCES:
    plant(native.seeds(name))
    program = corpus.with_name(f"{name}-fuzzer")
    flags = [
        "-g",
        "-O1",
        "-D_GNU_SOURCE",
        "-fsanitize=fuzzer,address,undefined",
    ]
    subprocess.run(
        ["clang", *flags, *native.SOURCES[name], *native.FLAGS, "-o", program], check=True
    )
    os.execv(program, [program, *options])

import atheris  # noqa: E402

from fuzz.targets import TARGETS  # noqa: E402

# atheris's import hook does not see an editable installation.
for each in gc.get_objects():
    if type(each) is types.FunctionType and each.__code__.co_filename.startswith(PACKAGE):
        atheris.instrument_func(each)


def attempt(data):
    """Saves a failure itself, since atheris can hang on its way out."""
    try:
        TARGETS[name].run(data)
    except Exception:  # noqa: BLE001
        traceback.print_exc()
        path = native.HERE / f"found/{name}-{hashlib.sha1(data).hexdigest()[:12]}"
        path.write_bytes(data)
        print(f"The input is in {path}", flush=True)
        os._exit(1)


def mutate(data, max_size, seed):
    if seed % 2:
        return atheris.Mutate(data, max_size)
    return damaged(data, random.Random(seed))[:max_size]


plant(TARGETS[name].seeds())
atheris.Setup([name, *options], attempt, custom_mutator=mutate)
atheris.Fuzz()

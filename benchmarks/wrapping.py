"""What libgotcha's wrappers and hooks add to a call of an empty function."""

from functools import partial
from pathlib import Path

from common import Scorecard, interleave

from mpitrace.bundle import bundle_root
from support.processes import run
from support.programs import build

SOURCE = Path(__file__).parent / "programs/wrapping.c"
KINDS = {
    "wrapper": "ordinary wrapper",
    "pre_call": "hook with pre_call",
    "post_call": "hook with pre_call and post_call",
}


def nanoseconds(program, kind):
    return float(run([program, kind]).stdout)


def main():
    library = build(None, SOURCE, flags=["-DLIBRARY", "-shared", "-fPIC"], name="libempty.so")
    gotcha = bundle_root() / "lib/libgotcha.so.2"
    flags = [f"-I{bundle_root()}/include", library, gotcha, f"-Wl,-rpath,{gotcha.parent}"]
    program = build(None, SOURCE, flags=flags)
    figures = interleave({kind: partial(nanoseconds, program, kind) for kind in ["plain", *KINDS]})
    card = Scorecard()
    card.show("plain call", figures["plain"], "ns")
    for kind, label in KINDS.items():
        card.show(label, figures[kind], "ns")
        card.ratio(f"{label} / plain call", figures, kind, "plain")


if __name__ == "__main__":
    main()

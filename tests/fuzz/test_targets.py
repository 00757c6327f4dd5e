"""Each fuzz target, briefly: its seeds, what search.py has found, and seeded damage."""

import random

import pytest

from fuzz import native
from fuzz.damage import damaged
from fuzz.targets import TARGETS, with_flight_record
from mpitrace.capture.recorder.folder import load_with_tables
from support.processes import run
from support.programs import build

TRIES = {"table": 60, "flight": 60, "directory": 60, "spool": 60, "usage": 60, "interpreter": 400}


def inputs(name, seeds):
    chance = random.Random(name)
    found = [path.read_bytes() for path in sorted(native.HERE.glob(f"found/{name}-*"))]
    tries = range(TRIES.get(name, 150))
    return [*seeds, *found, *(damaged(chance.choice(seeds), chance) for _ in tries)]


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_takes_damaged_input(name):
    for data in inputs(name, TARGETS[name].seeds()):
        TARGETS[name].run(data)


def test_the_flight_records_seed_reaches_its_reader(tmp_path):
    (tmp_path / "mpitrace.table").write_bytes(with_flight_record(*TARGETS["flight"].seeds()))
    [(_, rank)] = load_with_tables([tmp_path]).each_rank()
    assert (len(rank.flight.open), len(rank.flight.channels), len(rank.communicators)) == (3, 2, 4)
    assert rank.threads[0].recent and rank.current_call.operations


@pytest.mark.parametrize("name", native.SOURCES)
def test_the_helpers_take_damaged_input(name, tmp_path):
    sources = [*native.SOURCES[name], native.HERE / "replay.c"]
    program = build(None, *sources, flags=["-fsanitize=address,undefined", *native.FLAGS])
    for number, data in enumerate(inputs(name, native.seeds(name))):
        (tmp_path / str(number)).write_bytes(data)
    run([program, *sorted(tmp_path.iterdir())], env={"ASAN_OPTIONS": "detect_leaks=0"})

"""Where an argument is said to be, on machine code that is written to mislead."""

from pathlib import Path

import pytest

from mpitrace.stacks.arguments.flow import Flow, before_call
from mpitrace.stacks.arguments.values import RBP, RBX, Value, plus
from mpitrace.target.code import Code
from mpitrace.target.elf import ElfError, ElfFile
from support.programs import build

NAMES = {RBX: "rbx", RBP: "rbp", **{number: f"r{number}" for number in range(8, 16)}}


@pytest.fixture(scope="module")
def library():
    with build(None, Path(__file__).with_name("flows.S"), flags=["-shared"]).open("rb") as file:
        elf = ElfFile(file.fileno())
        symbols = elf.dynamic_symbols().starting_with("entry_", "after_")
        yield Code(elf), {symbol.name: symbol.address for symbol in symbols}


def places(library, name):
    """{place: (argument, bytes)} during the call, but for the caller's own part of the stack."""
    code, at = library
    state = Flow(code, at[f"entry_{name}"]).at(at[f"after_{name}"], is_in_call=True).state
    top = state.top_of_stack()
    found = {NAMES.get(number): held for number, held in state.registers.items()}
    for slot, held in state.slots.items():
        if slot.origin == top.origin and slot.offset < 0 and state.is_private(slot):
            found[f"rsp+{slot.offset - top.offset}"] = held
    return {
        place: (held.value.number, held.width)
        for place, held in found.items()
        if held.value.kind == "given"
    }


KEPT = {
    "saved": {"rbx": (0, 8), "r12": (1, 4), "rsp+4": (2, 4), "r13": (3, 4)},
    "changed_on_one_path": {"rbp": (1, 8)},
    "changed_in_loop": {"rbp": (1, 8)},
    "changed_unnamed": {"r12": (1, 8)},
    "overwritten_slot": {"rsp+8": (1, 8)},
    "address_taken": {"rsp+0": (0, 8)},
    "pushed_for_callee": {"rbx": (0, 8)},
    "realigned": {"rsp+8": (0, 8), "rbx": (6, 8)},
    "tail_jump": {"rbx": (1, 8), "r12": (0, 8)},
    "switch": {"rbp": (1, 8)},
    "no_return": {"rbx": (0, 8)},
}


@pytest.mark.parametrize("name", KEPT)
def test_an_argument_is_only_where_every_path_leaves_it(library, name):
    assert places(library, name) == KEPT[name]


def test_a_function_with_a_jump_that_cannot_be_followed_is_refused(library):
    with pytest.raises(ElfError, match="unknown place"):
        places(library, "unknown_jump")


def test_a_place_that_the_entry_does_not_lead_to_has_no_state(library):
    code, at = library
    assert Flow(code, at["entry_saved"]).at(at["after_switch"], is_in_call=True) is None


def passed(library, name):
    code, at = library
    point = before_call(code, at[f"after_{name}"])
    kept = {held.value for held in point.state.registers.values()}
    return [held and held.value for held in point.call.arguments], kept


def register(number):
    return Value("given", -1 - number)


def test_a_caller_shows_constants_and_what_it_has_copied_or_loaded(library):
    arguments, kept = passed(library, "caller")
    loaded = Value("loaded", -20, register(RBP))
    assert arguments[:4] == [plus(None, 7), register(12), plus(register(RBX), 1), loaded]
    assert {register(12), register(RBX), register(RBP)} <= kept and arguments[4] not in kept


def test_a_caller_shows_nothing_that_a_store_or_a_branch_may_have_changed(library):
    assert passed(library, "caller_stores")[0][0] is None
    arguments, kept = passed(library, "caller_branches")
    assert arguments[0].kind == "given" and arguments[0] not in kept

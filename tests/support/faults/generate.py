"""From a seed to a C program, with one fault or one long pause at a random rank and step."""

import random
import re
from dataclasses import dataclass
from pathlib import Path

from support.faults.patterns import PATTERNS, RANKS

_FRAME = Path(__file__).with_name("frame.c.in")
# Sent at once, and sent only to a receiver that is ready.
_COUNTS = (4, 50_000)


@dataclass(frozen=True)
class Program:
    seed: int
    pattern: str
    size: int
    # `drop`, `extra`, `tag`, `peer`, `root` or `comm`; or the pause, `sleep` or `compute`.
    fault: str
    function: str
    rank: int
    step: int
    source: str

    def __str__(self):
        return (
            f"seed {self.seed}, {self.pattern} on {self.size} ranks: "
            f"{self.fault} at {self.function}, rank {self.rank}, step {self.step}"
        )


def generate(seed, *, correct=False):
    """The `correct` program differs only in having a pause where the other has its fault."""
    draw = random.Random(seed)
    make = PATTERNS[seed % len(PATTERNS)]
    pattern, size, steps = make(draw), draw.randint(2, 8), draw.randint(3, 12)
    calls = [(index, call) for index, call in enumerate(pattern.step) if call.can_fail]
    fault = draw.choice(sorted({fault for _, call in calls for fault in _faults(call)}))
    index, call = draw.choice([each for each in calls if fault in _faults(each[1])])
    rank = draw.choice([rank for rank in range(size) if RANKS[call.ranks](rank, size)])
    step = draw.randrange(steps)
    when = f"rank == {rank} && step == {step} && thread == {draw.randrange(pattern.threads)}"
    when += f" && worker == {draw.randrange(1, size)}" if call.per_worker else ""
    comm, other_comm = draw.sample(["MPI_COMM_WORLD", "twin"], 2)
    count, distance = draw.choice(_COUNTS), draw.randrange(8)
    if correct:
        fault = draw.choice(["sleep", "compute"])
    lines = [
        _statement(each, _planted(each, fault, when, distance) if number == index else _plain(each))
        for number, each in enumerate(pattern.step)
    ]
    parts = {
        "count": count,
        "steps": steps,
        "threads": pattern.threads,
        "step": "\n".join(lines),
        "comm": comm,
        "other_comm": other_comm,
        "before": pattern.before,
        "after": pattern.after,
    }
    source = re.sub(r"@(\w+)@", lambda word: str(parts[word[1]]), _FRAME.read_text())
    function = call.text.partition("(")[0]
    return Program(seed, make.__name__, size, fault, function, rank, step, source)


def _faults(call):
    return ["drop", "extra", *(k for k, v in call.arguments.items() if v != "MPI_ANY_SOURCE")]


def _plain(call, **changed):
    return call.text.format(**{**call.arguments, **changed}) + ";"


def _planted(call, fault, when, distance):
    if fault == "drop":
        return f"if (!({when}))\n{_plain(call)}"
    if fault == "extra":
        return f"{_plain(call)}\nif ({when})\n{_plain(call)}"
    if fault in ("sleep", "compute"):
        return f"if ({when})\n{fault}_long();\n{_plain(call)}"
    right, comm = call.arguments[fault], call.arguments["comm"]
    if fault == "comm":
        # Without sub-communicators, `row` has all ranks.
        wrong = "row" if comm == "comm" else "comm"
    else:
        wrong = f"{right} + 100" if fault == "tag" else f"beside({right}, {distance}, {comm})"
    return _plain(call, **{fault: f"{when} ? {wrong} : {right}"})


def _statement(call, body):
    loop = "for (int worker = 1; worker < size; worker++) " * call.per_worker
    return f"if ({call.ranks}) {loop}{{\n{body}\nboard->calls[rank][thread]++;\n}}"

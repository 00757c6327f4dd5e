"""Damage that gets past a parser's first checks: it puts extreme values where values are."""

import re

EDGES = [0, 1, 0x7F, 0xFF, 2**31, 2**32 - 1, 2**62, 2**63, 2**64 - 1]
NUMBERS = [b"0", b"null", b"-0.1", b"1e15", b"1e-320", b"9223372036854775807"]


def damaged(seed, chance):
    data = bytearray(seed)
    for _ in range(chance.randint(1, 3)):
        numbers = list(re.finditer(rb"(?<=[:\[,=]) ?([\d.]+|null)", data))
        used = [match.start() & ~3 for match in re.finditer(rb"(?s)[^\0].{,3}", data)] or [0]
        at = chance.choice(used) + chance.choice([0, 0, 4, 8])
        if seed.isascii() and numbers and chance.random() < 0.6:
            data[slice(*chance.choice(numbers).span())] = chance.choice(NUMBERS)
        elif seed.isascii():
            data[at : at + chance.randint(0, 4)] = data[chance.choice(used) :][
                : chance.randint(0, 9)
            ]
        else:
            value, size = chance.choice([*EDGES, chance.getrandbits(12)]), chance.choice([1, 4, 8])
            data[at : at + size] = value.to_bytes(8, "little")[:size]
    return bytes(data)

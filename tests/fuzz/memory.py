"""Damage to a live rank's objects, as they are read. No seed could hold a whole MPI's memory."""

from fuzz.damage import EDGES
from mpitrace.target.memory import Memory


def damaged_memory(chance):
    """A stand-in for `Memory`. An address that it has spoilt stays so, as in a forged object."""
    spoilt, share = {}, chance.choice([0.01, 0.05, 0.2])

    class Damaged(Memory):
        def read(self, address, size):
            data = bytearray(super().read(address, size))
            if (address, size) not in spoilt:
                at = chance.randrange(size or 1) & ~3
                value = chance.choice([*EDGES, address, address + at, chance.getrandbits(12)])
                patch = value.to_bytes(8, "little")[: min(chance.choice([4, 8]), size - at)]
                spoilt[address, size] = (at, patch if chance.random() < share else b"")
            at, patch = spoilt[address, size]
            data[at : at + len(patch)] = patch
            return bytes(data)

    return Damaged

"""What stands in for cookies: a map from the address of a probe to its description."""

from collections import Counter
from collections.abc import Hashable, Iterable

import numpy as np

from mpitrace.capture.bpf.attacher import Kind
from mpitrace.capture.bpf.program import EXIT, LAYOUT, PROBE, Program

_KEY = LAYOUT.structures["mpitrace_address_key"]
_PEEK = LAYOUT.constants["MPITRACE_PROBE_PEEK"]


# A `mpitrace_address_key`, and the description of the probe there.
Entry = tuple[bytes, bytes]


def entries_for(
    tag: int, process: int, addresses: Iterable[int], probes: Iterable[np.void]
) -> list[Entry]:
    keys = np.array([(address, process, tag) for address in addresses], _KEY)
    return [(key.tobytes(), probe.tobytes()) for key, probe in zip(keys, probes, strict=True)]


class AddressBook:
    """Links may overlap. The newest that is more than a peek speaks for an address."""

    def __init__(self, program: Program, kind: Kind) -> None:
        name, description = ("addresses", PROBE) if kind == "entry" else ("exit_addresses", EXIT)
        self._map = program.map(name, _KEY, description)
        self._has_peeks = kind == "entry"
        self._claims: dict[bytes, list[bytes]] = {}

    def add(self, key: bytes, probe: bytes) -> None:
        """Raises OSError if the map is full."""
        claims = self._claims.get(key, [])
        if claims and self._has_peeks and np.frombuffer(probe, PROBE)["flags"][0] & _PEEK:
            claims.insert(0, probe)
        else:
            self._map.store_bytes(key, probe)
            self._claims[key] = [*claims, probe]

    def remove(self, key: bytes, probe: bytes) -> None:
        claims = self._claims[key]
        current = claims[-1]
        claims.remove(probe)
        if not claims:
            del self._claims[key]
            self._map.delete_bytes(key)
        elif claims[-1] != current:
            self._map.store_bytes(key, claims[-1])


class TaggedPrograms:
    """Copies of one program, each with a tag of its own that is part of the map's key."""

    def __init__(self, program: Program, kind: Kind) -> None:
        self._program = program
        self._function = f"on_{kind}"
        self._fds: list[int] = []
        self._tags: dict[Hashable, int] = {}
        self._users: Counter[Hashable] = Counter()

    def acquire(self, holder: Hashable) -> tuple[int, int]:
        """A tag that no other holder has, and the descriptor of its program."""
        if holder not in self._tags:
            tag = min(set(range(len(self._fds) + 1)) - set(self._tags.values()))
            if tag == len(self._fds):
                self._fds.append(self._program.load(self._function, tag=tag))
            self._tags[holder] = tag
        self._users[holder] += 1
        return self._tags[holder], self._fds[self._tags[holder]]

    def release(self, holder: Hashable) -> None:
        self._users[holder] -= 1
        if not self._users[holder]:
            del self._users[holder], self._tags[holder]

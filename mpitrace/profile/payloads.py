"""Adds up payloads: over a rank's threads and sites, and over a job's ranks."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from mpitrace.profile.model import Payload


@dataclass(slots=True, kw_only=True)
class PayloadSum:
    sent_bytes: int = 0
    fetched_bytes: int = 0
    sized_calls: int = 0
    unsized_calls: int = 0
    # By the exponents of `Payload.histogram`.
    histogram: Counter[int] = field(default_factory=Counter)

    def add_payload(self, payload: Payload) -> None:
        self.sent_bytes += payload.sent_bytes
        self.fetched_bytes += payload.fetched_bytes
        self.sized_calls += payload.sized_calls
        self.unsized_calls += payload.unsized_calls
        for exponent, calls in payload.histogram:
            self.histogram[exponent] += calls

    def payload(self) -> Payload:
        counts = self.sent_bytes, self.fetched_bytes, self.sized_calls, self.unsized_calls
        return Payload(*counts, tuple(sorted(self.histogram.items())))


def add_payloads(payloads: Iterable[Payload | None]) -> Payload | None:
    known = [payload for payload in payloads if payload]
    if len(known) <= 1:
        return known[0] if known else None
    total = PayloadSum()
    for payload in known:
        total.add_payload(payload)
    return total.payload()

"""Turns the durations that the recorder has kept into a rank's sample of collectives."""

from collections import defaultdict

import numpy as np

from mpitrace.capture.recorder.operations import Decoder
from mpitrace.capture.recorder.table import Table
from mpitrace.profile.collectives import CollectiveSample, Counts, SampledCalls, draws

# The recorder has room for a page of them, or for none. With more, it may have left some out.
_SURELY_ALL = 127
# A profile of more ranks than this keeps no more calls than that.
_MANY_RANKS = 1024
_LONGEST_NS = 1 << 57
_LARGEST = 2**63 - 1


class Durations:
    def __init__(self, table: Table, world_size: int | None) -> None:
        records = table.array("durations")
        nanoseconds = records["ticks"] * (table.number("tick_ns_q32") / 2**32)
        records["ticks"] = nanoseconds.clip(1, _LONGEST_NS)
        records = records[records["sequence"] <= _LARGEST]
        self._threshold_ns = 0.0
        if len(records) > _SURELY_ALL:
            priorities = records["ticks"] / draws(records["sequence"])
            order = np.argsort(-priorities)
            kept = _SURELY_ALL if (world_size or 0) > _MANY_RANKS else len(records) - 1
            self._threshold_ns = min(float(priorities[order[kept]]), _LONGEST_NS)
            records = records[order[:kept]]
        self._records = records[np.argsort(records["sequence"], kind="stable")]
        self.object_ids: set[int] = set(records["object"].tolist())

    def sample(self, decoder: Decoder) -> CollectiveSample | None:
        groups: defaultdict[tuple[int, int, int | None], tuple[list[int], list[int]]]
        groups = defaultdict(lambda: ([], []))
        for sequence, nanoseconds, address, object_id, function in self._records.tolist():
            if function < len(decoder.names):
                sequences, durations = groups[function, address, decoder.objects.get(object_id)]
                sequences.append(sequence)
                durations.append(nanoseconds)
        sites = tuple(
            SampledCalls(
                decoder.names[function], decoder.locate(address), index, *map(Counts.of, columns)
            )
            for (function, address, index), columns in groups.items()
        )
        return CollectiveSample(self._threshold_ns / 1e9, sites) if sites else None

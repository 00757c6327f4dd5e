"""Adds what the flight recorder has kept to a rank."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np

from mpitrace.capture.recorder.durations import Durations
from mpitrace.capture.recorder.objects import Amount, Objects
from mpitrace.capture.recorder.operations import COLLECTIVE, Copy, Decoder
from mpitrace.capture.recorder.table import LAYOUT, Table
from mpitrace.capture.recorder.waits import Awaited, Log, Requests
from mpitrace.capture.recorder.words import words_for
from mpitrace.capture.records import Records
from mpitrace.profile.classes import function_class
from mpitrace.profile.model import Call, Rank, Thread
from mpitrace.profile.operations import Channel, FlightRecord
from mpitrace.profile.values import Location, Stack

# The sections change as they are read until the rank stands still, and only then are they wanted.
_STILL_SECONDS = 0.25
_MOST_OPEN = 4096
# A rank that has finalized waits for nobody, and most profiles have only such ranks.
_KEPT_OF_FINALIZED = 3
_FOLDED = LAYOUT.constants["MPITRACE_CHANNEL_FOLDED"]
_INEXACT = LAYOUT.constants["MPITRACE_CHANNEL_INEXACT"]
_LARGEST = 2**63 - 1


class FlightReader:
    """`names` may grow."""

    def __init__(
        self,
        names: Sequence[str],
        locate: Callable[[int], Location],
        inlined: Callable[[int], Stack | None],
        unix_time: Callable[[int], float],
    ) -> None:
        self._names = names
        self._locate = locate
        self._inlined = inlined
        self._unix_time = unix_time
        self._world_size: int | None = None

    def add_to(
        self,
        rank: Rank,
        table: Table,
        sites: Records,
        threads: Records,
        is_live: bool,
        has_durations: bool,
    ) -> Rank:
        """`threads` has the table's own timestamps."""
        if not table.sections["logs"].length:
            return rank
        is_moving = is_live and rank.state == "running"
        is_moving = is_moving and (rank.stalled_seconds or 0.0) < _STILL_SECONDS
        amount: Amount = "few" if rank.state == "finalized" else "no_groups" if is_moving else "all"
        self._world_size = self._world_size or table.identity().size
        # In this order, so that the durations cover all the collectives that an object counts.
        object_records = table.array("objects")
        durations = Durations(table, self._world_size) if has_durations else None
        objects = Objects(object_records, amount, durations.object_ids if durations else set())
        symbols = table.array("symbols")
        names = symbols["name"].view(f"S{symbols['name'].shape[1]}").ravel().tolist()
        words = words_for(tuple(zip(symbols["value"].tolist(), names, strict=True)))
        locate, inlined = self._places(sites), cache(self._inlined)
        decoder = Decoder(words, self._names, objects.index, locate, inlined, self._unix_time)
        channels = dict(_channels(table, sites, decoder)) if amount == "all" else {}
        communicators = objects.communicators(
            words,
            self._world_size,
            self._names,
            decoder.locate,
            {number: index for index, number in enumerate(channels)},
        )
        sample = durations.sample(decoder) if durations else None
        rank = replace(rank, communicators=communicators, collective_sample=sample)
        if is_moving:
            return rank

        requests = Requests(table.array("requests"), decoder, objects)
        most = _MOST_OPEN if amount == "all" else _KEPT_OF_FINALIZED
        still_open = tuple(islice(requests.open(), most + 1))
        has_all_open = len(still_open) <= most and not table.has_flag("LOST_REQUESTS")
        flight = FlightRecord(
            open=still_open[:most],
            has_all_open=has_all_open and words.family is not None,
            channels=tuple(channels.values()),
            has_all_channels=amount == "all"
            and words.family is not None
            and not table.has_flag("LOST_CHANNELS"),
        )
        records = zip(threads, table.array("logs"), strict=False)
        logs = {int(thread["tid"]): (thread, log) for thread, log in records}
        return _with_threads(replace(rank, flight=flight), logs, requests, decoder)

    def _places(self, sites: Records) -> Callable[[int], Location]:
        """Names only the sites' addresses, whose number is bounded."""
        addresses = set(sites["return_address"].tolist())
        found: dict[int, Location] = {}

        def locate(address: int) -> Location:
            if address not in found:
                found[address] = self._locate(address if address in addresses else 0)
            return found[address]

        return locate


def _channels(table: Table, sites: Records, decoder: Decoder) -> Iterator[tuple[int, Channel]]:
    """Each with its number."""
    failed = set(sites["return_address"][sites["errors"] > 0].tolist())
    records = table.array("channels")
    for row in np.flatnonzero(records["calls"]).tolist():
        fields, calls, last_at, tag_sum, flags, _ = records[row].item()
        first = Copy.of(fields).as_channel(bool(flags & _FOLDED))
        has_sum = flags & _FOLDED and first.action != COLLECTIVE
        for operation in islice(decoder.operations(first), 1):
            channel = Channel(
                operation,
                min(calls, _LARGEST),
                decoder.unix_time(last_at),
                min(tag_sum, _LARGEST) if has_sum else None,
                is_exact=not (flags & _INEXACT or first.return_address in failed),
            )
            yield row + 1, channel


def _with_threads(
    rank: Rank, logs: dict[int, tuple[np.void, np.void]], requests: Requests, decoder: Decoder
) -> Rank:
    threads: list[Thread] = []
    current, last, last_at = rank.current_call, rank.last_call, 0
    for thread in rank.threads:
        if thread.id not in logs:
            threads.append(thread)
            continue
        record, log = logs[thread.id][0], Log(logs[thread.id][1])
        history = log.history()
        kept = history[-_KEPT_OF_FINALIZED:] if rank.state == "finalized" else history
        call = thread.call
        if call and function_class(call.function) == "poll":
            call = _with_operations(call, requests.awaited_by_polls(log))
        elif call and (copy := _in_flight(record, log)) and decoder.name(copy) == call.function:
            call = _with_operations(call, requests.awaited_by(copy, log))
        if thread.call is rank.current_call:
            current = call
        # A thread that polls is as often between two calls as in one.
        if rank.last_call and log.current_polls() and history[-1].at > last_at:
            if function_class(rank.last_call.function) == "poll":
                last = _with_operations(rank.last_call, requests.awaited_by_polls(log))
            last_at = history[-1].at
        recent = tuple(each for copy in kept for each in decoder.operations(copy))
        threads.append(replace(thread, call=call, recent=recent))
    return replace(rank, threads=tuple(threads), current_call=current, last_call=last)


def _in_flight(thread: np.void, log: Log) -> Copy | None:
    _, _, entered_at, function, _ = thread["frames"][0].item()
    return log.find(function, entered_at)


def _with_operations(call: Call, awaited: Awaited) -> Call:
    return replace(call, operations=awaited.operations, has_all_operations=awaited.is_whole)

"""One rank under BPF: its probes, and the figures that come of them."""

import contextlib
import platform
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from mpitrace.capture.backend import CaptureOptions, blank_rank
from mpitrace.capture.bpf.estimates import Estimates
from mpitrace.capture.bpf.imports import imported_calls
from mpitrace.capture.bpf.probes import RankProbes, Returns
from mpitrace.capture.bpf.tables import keep_calls_in_flight
from mpitrace.capture.bpf.visibility import Visibility
from mpitrace.capture.callers import Callers
from mpitrace.capture.ledger import Ledger, Reading
from mpitrace.capture.pauses import ResumedLedger, Switches
from mpitrace.capture.records import Records
from mpitrace.capture.sample.sampler import SampledCall, ThreadSamples
from mpitrace.capture.sample.totals import Locate
from mpitrace.capture.traffic import Traffic
from mpitrace.profile.classes import FINALIZE_FUNCTIONS
from mpitrace.profile.model import Call, FunctionState, FunctionStats, Rank
from mpitrace.profile.notes import Note
from mpitrace.profile.pauses import PCONTROL, resumed, whole
from mpitrace.profile.selection import is_selected
from mpitrace.profile.surroundings import FaultPath
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.target import hazards
from mpitrace.target.process import RankProcess

_SITE_FIELDS = ["return_address", "function"]


def choose_returns(option: str, pid: int) -> Returns:
    """A uretprobe is used only on request, since nothing can show that a program survives one."""
    if option == "on" and not hazards.seccomp_hazard(pid):
        return "return"
    # AArch64 has no fixed place for a return address, so an abandoned call would look stuck.
    return "exit" if option != "off" and platform.machine() == "x86_64" else None


class TracedRank:
    def __init__(
        self,
        process: RankProcess,
        probes: RankProbes,
        options: CaptureOptions,
        symbolizer: Symbolizer,
        locate_sample: Locate,
    ) -> None:
        self.process = process
        self.probes = probes
        self.visibility = Visibility("timed" if probes.returns else "counted", time.monotonic_ns())
        self.estimates = Estimates(locate_sample)
        # Without the pauses of MPI_Pcontrol. Only these have the call paths.
        self.resumed_estimates = Estimates(locate_sample)
        self._sampled_switches = Switches()
        self.known_sites = 0
        self.sampling_seconds = 0.0
        self.fault_paths: Callable[[], tuple[FaultPath, ...]] = tuple
        self.lacks_python = False
        # The start of the interval of the latest samples.
        self._sampled_since = 0
        self._options = options
        # In calls a second, of the functions that had no probe at the latest peek.
        self.peeked_rates: dict[str, float] = {}
        self.called: set[str] = set()
        self._gap_seconds = 0.0
        self._failure: str | None = None
        self.callers = Callers(process.image, symbolizer)
        blank, offset = blank_rank(process, "bpf"), time.time() - time.monotonic()
        ledger = partial(Ledger, blank, probes.names, self.callers.find, options.functions, offset)
        self._ledger, self._resumed = ledger(), ResumedLedger(ledger)

    def probe_image(self) -> None:
        """Fits the probes to the code that is loaded now. Raises OSError."""
        if self._failure:
            return
        self.callers.hold_likely_files()
        known = set(self.probes.late)
        self.probes.take_in_libraries()
        self.probes.apply(self.visibility.best, self.visibility.shed)
        if late := self.probes.late - known:
            self.visibility.note_missed(late, time.monotonic_ns())
        self.visibility.set_unreturned(self._unreturned, time.monotonic_ns())

    def note_sites(self, sites: Records | None) -> None:
        """Samples begin once the program calls a function whose return cannot be probed."""
        self.called = {name for name, by_program in self._entered(sites).items() if by_program}
        self.visibility.set_unreturned(self._unreturned, time.monotonic_ns())

    def recover(self, lifted_at: int) -> None:
        """Puts back the probes that the watchdog took off."""
        self.probes.forget_links()
        with self._noting_failure():
            self.probes.forget_calls(self.called)
            self.probes.apply(self.visibility.best, self.visibility.shed)
        now = time.monotonic_ns()
        self._gap_seconds += (now - lifted_at) / 1e9
        self.estimates.note_gap((now - lifted_at) / 1e9)
        self.visibility.note_gap(set(self.probes.names), now)

    def give_up(self, error: OSError) -> None:
        """Leaves the rank to the samples. The old probes would go on slowing it."""
        self._failure = self._failure or error.strerror
        self.probes.close()
        self.visibility.best = "sampled"

    def forget_unseen_returns(self, threads: Records) -> None:
        """A call whose return had no probe for a time may be long over."""
        names, sees_return = self.probes.names, self.visibility.sees_return
        keep_calls_in_flight(
            threads, lambda frame: sees_return(names[frame["function"]], frame["entered_at"])
        )

    def follow_loads(self) -> None:
        with contextlib.suppress(OSError):
            image = self.process.image
            if image.may_have_changed() and image.refresh():
                with self._noting_failure():
                    self.probe_image()

    def set_shed(self, shed: Mapping[str, FunctionState]) -> None:
        with self._noting_failure():
            self.probes.forget_calls(self.visibility.shed.keys() - shed.keys())
            self.probes.apply(self.visibility.best, shed)
        self.visibility.set_shed(shed, time.monotonic_ns())

    def take_samples(
        self,
        threads: Mapping[int, ThreadSamples],
        since: int,
        now: int,
        sites: Records | None,
        switches: Switches,
    ) -> None:
        """`sites` were read after the samples, if the visibility was in doubt."""
        visibility = self.visibility
        self._sampled_since = since if threads else self._sampled_since
        entered = self._entered(sites)
        visibility.find_earlier_calls(threads, entered, now)
        if visibility.earlier_calls or visibility.is_in_hidden_call:
            inner = {name for name, by_program in entered.items() if not by_program}
            outer = min(visibility.earlier_calls, default=None)
            threads = {tid: _renamed(thread, inner, outer) for tid, thread in threads.items()}
        is_needed = visibility.depends_on_samples and visibility.started_at is not None
        seconds = max(now - max(since, visibility.started_at or now), 0) / 1e9
        is_untimed = visibility.is_untimed if is_needed else None
        pathless = {tid: replace(thread, paths={}) for tid, thread in threads.items()}
        self.estimates.credit(pathless, seconds, is_untimed)
        before, self._sampled_switches = self._sampled_switches, switches
        if switches == before and not switches.is_paused:
            self.resumed_estimates.credit(threads, seconds, is_untimed)
        elif is_needed:
            paused = switches.paused_seconds(now) - before.paused_seconds(since)
            self.resumed_estimates.note_gap(max(seconds - paused, 0.0))
        visibility.release_finished_calls(threads, entered.keys())

    def figures(
        self,
        reading: Reading,
        probe_seconds: float,
        switches: Switches,
        resumed_traffic: Traffic | None,
    ) -> Rank:
        if PCONTROL in self.probes.names and self._is_hidden(PCONTROL):
            shown = reading.sites["function"] != self.probes.number(PCONTROL)
            reading = reading if shown.all() else replace(reading, sites=reading.sites[shown])
        measured = self._ledger.update(reading)
        rank = self.estimates.complete(measured, self.visibility.was_untimed)
        has_finalized = not FINALIZE_FUNCTIONS.isdisjoint(
            rank.functions.keys() - measured.functions
        )
        state = "finalized" if rank.state == "died" and has_finalized else rank.state
        # Sampling begins at the attach, which may be well before the observed time does.
        attached_seconds = max(reading.now - self.visibility.attached_at, 1) / 1e9
        sampling_seconds = self.sampling_seconds * min(rank.observed_seconds / attached_seconds, 1)
        current_call = rank.current_call or self._sampled_call(reading)
        last_progress_at, stalled_seconds = self._progress(rank, reading.now)
        has_missed_calls = bool(self._gap_seconds or self.probes.late)
        coverage = replace(
            rank.coverage,
            has_stacks=self.estimates.has_samples,
            has_gaps=rank.coverage.has_gaps
            or bool(self._failure or self.probes.note or has_missed_calls),
            unhooked=self._unhooked(),
            undecoded=tuple(
                name
                for name, stats in measured.functions.items()
                if stats.payload and name not in self.probes.decoded
            ),
        )
        rank = replace(
            rank,
            coverage=coverage,
            threads=self.estimates.with_stacks(
                rank.threads, (reading.now - self._sampled_since) / 1e9
            ),
            mpi_seconds_exact=rank.mpi_seconds_exact
            and not (self._may_miss_calls or has_missed_calls),
            functions={name: self._marked(name, each) for name, each in rank.functions.items()},
            current_call=None if state == "finalized" else current_call,
            last_progress_at=last_progress_at,
            stalled_seconds=stalled_seconds,
            overhead_seconds=probe_seconds + sampling_seconds,
            notes=(*measured.notes, *self._notes(rank, measured)),
        ).in_state(state)
        if switches.number and not self._has_lost_pauses:
            rank = self._resumed.add_to(
                rank, reading, switches, resumed_traffic, self._complete_resumed
            )
        if not reading.wants_sites:
            return rank
        rank = replace(resumed(rank), fault_paths=self.fault_paths())
        return whole(self.resumed_estimates.with_paths(rank))

    @property
    def gaps(self) -> list[Note]:
        """What a record of each call lacks."""
        return [*self._untimed(), *self._missed_calls()]

    def close(self) -> None:
        self.probes.close()
        self.callers.close()

    def _complete_resumed(self, measured: Rank) -> Rank:
        rank = self.resumed_estimates.complete(measured, self.visibility.was_untimed)
        functions = {name: self._marked(name, each) for name, each in rank.functions.items()}
        # Init and Finalize have already been taken out.
        observed = max(measured.observed_seconds, rank.observed_seconds)
        return replace(rank, functions=functions, observed_seconds=observed)

    def _unhooked(self) -> tuple[str, ...]:
        if not self.probes.refused:
            return ()
        # Without an import of any, the program finds its functions by name, and may use all.
        imported = imported_calls(self.process.image)
        return tuple(
            sorted(n for n in self.probes.refused if not imported or n.lower() in imported)
        )

    def _entered(self, sites: Records | None) -> dict[str, bool]:
        """The functions whose probes have fired, and whether for a call of the program's."""
        entered: dict[str, bool] = {}
        for address, number in [] if sites is None else sites[_SITE_FIELDS].tolist():
            name = self.probes.names[number]
            entered[name] = entered.get(name) or self.callers.is_programs(address)
        return entered

    @property
    def _unreturned(self) -> set[str]:
        return {name for name in self.called & self.probes.untimed if not self._is_hidden(name)}

    def _is_hidden(self, name: str) -> bool:
        """MPI_Pcontrol has sites even so, by which the governor sees what its probe costs."""
        return name == PCONTROL and not is_selected(name, self._options.functions)

    @property
    def _has_lost_pauses(self) -> bool:
        return PCONTROL in self.called & self.visibility.ever_unprobed

    @property
    def _may_miss_calls(self) -> bool:
        return bool(self._failure or self.probes.note or self.probes.refused)

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except (ProcessLookupError, FileNotFoundError):
            pass
        except OSError as error:
            self.give_up(error)

    def _marked(self, name: str, stats: FunctionStats) -> FunctionStats:
        state = self.visibility.state(name)
        has_gaps = name in self.visibility.ever_unprobed or self._failure is not None
        if has_gaps:
            rate = self.peeked_rates.get(name) if state == "sampled" else None
            stats = replace(stats, calls_per_second=rate, bytes_sent=None, errors=None)
            # A count that is both too high and too low says nothing.
            calls = None if stats.calls_may_be_high else stats.calls
            return replace(stats, state=state, calls=calls, calls_exact=False)
        if stats.calls and not (
            stats.seconds or stats.seconds_exact or self.visibility.was_untimed(name)
        ):
            # Not one call has returned.
            sites = tuple(replace(site, seconds=None) for site in stats.sites)
            return replace(stats, seconds=None, sites=sites)
        return stats if state == stats.state else replace(stats, state=state)

    def _sampled_call(self, reading: Reading) -> Call | None:
        call = self.estimates.call_in_flight()
        if call is None or not self.visibility.is_untimed(call.function):
            return None
        if self.visibility.state(call.function) == "sampled":
            return call
        # A later call would have fired a probe.
        last_hit = int(reading.sites["last_seen"].max(initial=0))
        since = max(last_hit, self.visibility.sees_progress_since or 0, reading.started_at)
        return replace(call, seconds=max(reading.now - since, 0) / 1e9)

    def _progress(self, rank: Rank, now: int) -> tuple[float | None, float | None]:
        """When progress was last made, and for how long there has certainly been none."""
        visibility = self.visibility
        peeked_at = visibility.peeked_progress_at and self._ledger.unix_time(
            visibility.peeked_progress_at
        )
        latest = max(filter(None, (rank.last_progress_at, peeked_at)), default=None)
        if visibility.sees_progress_since is None or self._may_miss_calls:
            return (latest if peeked_at else None), None
        certain_for = max(now - visibility.sees_progress_since, 0) / 1e9
        return latest, rank.stalled_seconds and min(rank.stalled_seconds, certain_for)

    def _untimed(self) -> Iterator[Note]:
        is_estimated = self.estimates.has_samples
        if not self.probes.returns:
            is_off = self._options.returns == "off"
            yield Note(
                "returns_off" if is_off else "returns_unsupported", is_estimated=is_estimated
            )
        elif names := tuple(sorted(self.visibility.unreturned)):
            yield Note("returns_unsafe", names, is_estimated=is_estimated)

    def _notes(self, rank: Rank, measured: Rank) -> Iterator[Note]:
        yield from self._untimed()
        inexact = [n for n, s in measured.functions.items() if s.calls_exact > s.seconds_exact]
        if names := tuple(n for n in inexact if not self.visibility.was_untimed(n)):
            yield Note("calls_unwound", names)
        if self._gap_seconds:
            yield Note("probes_suspended", seconds=self._gap_seconds)
        if self.visibility.ever_shed:
            yield Note("probes_shed")
        if any(stats.calls == 0 for stats in rank.functions.values()):
            yield Note("call_before_attach")
        if self._has_lost_pauses:
            yield Note("pauses_lost")
        if self.lacks_python:
            yield Note("python_unread")
        yield from self._missed_calls()

    def _missed_calls(self) -> Iterator[Note]:
        if self.probes.note:
            yield self.probes.note
        if self.probes.late:
            yield Note("probes_late")
        if self.probes.refused:
            yield Note("probes_refused", tuple(sorted(self.probes.refused)))
        if self._failure:
            yield Note("probes_failed", cause=self._failure)


def _renamed(thread: ThreadSamples, inner: set[str], outer: str | None) -> ThreadSamples:
    """A return probe cuts a stack short, so a call of the library's own hides the one around it."""
    if outer is None:
        hidden = sum(seconds for call, seconds in thread.calls.items() if call[0] in inner)
        return ThreadSamples(thread.seen_seconds - hidden, paths=thread.paths)
    calls: dict[SampledCall, float] = {}
    for call, seconds in thread.calls.items():
        call = (outer, None) if call[0] in inner else call
        calls[call] = calls.get(call, 0.0) + seconds
    is_hidden = thread.latest_call and thread.latest_call[0] in inner
    return replace(
        thread, calls=calls, latest_call=(outer, None) if is_hidden else thread.latest_call
    )

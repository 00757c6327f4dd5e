"""An entry for each finding about the kernel's time, I/O and memory."""

import math
from posixpath import basename

from mpitrace.analysis.over import has_ended
from mpitrace.analysis.places import UserPlace
from mpitrace.analysis.waste.io_wait import IoWait
from mpitrace.analysis.waste.kernel_time import KernelTime
from mpitrace.analysis.waste.memory_pressure import MemoryPressure
from mpitrace.analysis.waste.serial_io import SerialIo
from mpitrace.output.findings.phrases import (
    Line,
    Words,
    and_others_wait,
    exported,
    subject,
    whereabouts,
    words,
)
from mpitrace.output.places import chain
from mpitrace.output.wording import bandwidth, duration, rank_list, rate, size, whole_function

_KEEP_MEMORY = "MALLOC_MMAP_MAX_=0", "MALLOC_TRIM_THRESHOLD_=68719476736"
_MANY_IO_CALLS_A_SECOND = 10_000
# Formatting numbers as text is no faster than this.
_TEXT_BYTES_A_SECOND = 200 << 20


def _in(place: UserPlace | None) -> str:
    return f" in {whole_function(place.frame)}" if place else ""


@words.register
def _kernel_time(waste: KernelTime) -> Words:
    place, share = waste.source or (None, 0.0)
    in_kernel = f"in the kernel, outside MPI, at least {waste.share:.0%} of the time"
    lines: list[Line] = [("Culprit", f"{whereabouts(waste.culprits)}: {in_kernel}")]
    what, whole = ", ".join(f"{name}()" for name in waste.system_calls), "the sampled system calls"
    if waste.faults_per_second:
        what, whole = "page faults", "the faults"
        often = rate(waste.faults_per_second, "estimated")
        lines.append(("Evidence", f"{often} page faults a second on each, in memory mapped anew"))
        keep = exported(waste.culprits, *_KEEP_MEMORY)
        advice = f"allocate the buffer once, or make malloc keep freed memory: {keep}"
    elif waste.io_calls_per_second >= _MANY_IO_CALLS_A_SECOND:
        what = what or "reads and writes"
        often = rate(waste.io_calls_per_second, "estimated")
        lines.append(("Evidence", f"{often} reads and writes a second on each"))
        advice = "read and write in larger pieces, and do not flush after each"
    else:
        first = waste.culprits[0]
        count = f"`timeout 5 strace -c -p {first.pid}` on {first.host}"
        count = "`strace -c` before the program's name" if has_ended(first) else count
        advice = f"make {'those' if what else 'system'} calls less often; {count} counts them"
    if place:
        lines.append(("Source", f"{chain(place)}: ~{share:.0%} of {whole}"))
    summary = f"{subject(waste.culprits, 'loses', 'lose')} time in the kernel"
    return Words(summary + (f", to {what}{_in(place)}" if what else ""), advice, lines)


@words.register
def _serial_io(waste: SerialIo) -> Words:
    one, several = ("writes", "write") if waste.is_writing else ("reads", "read")
    file = waste.file
    summary = subject(waste.culprits, one, several)
    summary += f" {basename(file.path)}" if file else " data"
    summary += _in(waste.source) + and_others_wait(len(waste.waiting))
    speed = bandwidth(waste.bytes_per_second, exact=False)
    doing = f"{one} for ~{waste.share:.0%} of the time, {size(waste.moved_bytes)} at {speed}"
    lines = [("Culprit", f"{whereabouts(waste.culprits[:1])}: {doing}")]
    if file:
        lines.append(("File", file.path + ", the only one open" * (not file.moved_bytes)))
    if waste.source:
        lines.append(("Source", chain(waste.source)))
    where = f"; mostly in {chain(waste.site)}" if waste.site else ""
    lines.append(("Waiting", rank_list(waste.waiting) + where))
    call = f"MPI_File_{several}_at_all"
    advice = f"let each rank {several} its own part, with `{call}` or parallel HDF5"
    advice += ", in binary" * (waste.bytes_per_second < _TEXT_BYTES_A_SECOND)
    return Words(summary, f"{advice}; or {several} less often", lines)


@words.register
def _io_wait(waste: IoWait) -> Words:
    verb, doing = ("write", "writing") if waste.is_writing else ("read", "reading")
    speed = bandwidth(waste.bytes_per_second, exact=False)
    asleep = f"asleep in I/O for ~{waste.share:.0%} of the time, {doing} {speed} each"
    lines = [("Culprit", f"{whereabouts(waste.culprits)}: {asleep}")]
    lines.append(("File", f"{waste.file.path}, on {rank_list(waste.culprits[:1])}"))
    if waste.source:
        lines.append(("Source", chain(waste.source)))
    summary = f"{subject(waste.culprits, 'waits', 'wait')} to {verb}{_in(waste.source)}"
    how = "write and sync less often" if waste.is_writing else "read less often"
    return Words(summary, f"{how}, in larger pieces; or use faster storage", lines)


def _about(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"about {seconds / length:,.0f} {unit}"
    return f"about {math.ceil(seconds)} s"


@words.register
def _memory_pressure(waste: MemoryPressure) -> Words:
    limit, ranks, left = waste.limit, waste.culprits, waste.seconds_left
    whole = size(limit.limit_bytes)
    named = f"the memory limit of {whole}" if limit.cgroup else f"the node's {whole} of memory"
    owner = f"cgroup {limit.cgroup} on {waste.host}" if limit.cgroup else waste.host
    share = waste.charged_bytes / limit.limit_bytes
    used = f"{owner} holds {size(waste.charged_bytes)} of {whole} ({share:.0%}), without file cache"
    lines = [("Culprit", whereabouts(ranks)), ("Memory", used)]
    if waste.growth:
        speed = bandwidth(waste.growth.bytes_per_second, exact=False)
        lines.append(("Growth", f"{speed}, steady for {duration(waste.growth.seconds)}"))
    if waste.source:
        lines.append(("Source", f"new memory is first touched mostly in {chain(waste.source)}"))
    if waste.delays:
        facts = [f"{rate(waste.major_faults_per_second, 'estimated')} major page faults a second"]
        facts += [f"{size(waste.swap_bytes)} in swap"] * bool(waste.swap_bytes)
        facts += [f"the limit was hit {limit.hits:,} times"] if limit.hits else []
        facts += [f"stalled for {duration(limit.stall_seconds)}"] if limit.stall_seconds else []
        lines.append(("Evidence", "; ".join(facts)))
    will = "would have reached" if all(map(has_ended, ranks)) else "will reach"
    one, several, rest = {
        "swapping": ("is", "are", f"swapping, under {named}"),
        "reclaiming": ("waits", "wait", f"for memory to be reclaimed, under {named}"),
        "growing": ("keeps", "keep", f"growing, and {will} {named} in {_about(left or 0)}"),
        "full": ("is", "are", f"close to {named}"),
    }[waste.state]
    summary = f"{subject(ranks, one, several)} {rest}"
    advice = "spread the job over more nodes"
    if limit.cgroup:
        twice = math.ceil(2 * limit.limit_bytes / 2**20)
        advice = f"ask for more memory (`sbatch --mem={twice}M`, `docker run --memory={twice}m`)"
    if waste.growth:
        advice = (
            f"free what each step allocates{_in(waste.source)}; if the growth will end, {advice}"
        )
    return Words(summary, advice, lines)

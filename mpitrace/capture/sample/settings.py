"""The capture options, as they apply to a sampler."""

from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.sample.sampler import SECONDS_PER_SAMPLE, Sampler
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS
from mpitrace.profile.selection import is_selected
from mpitrace.stacks.symbols import Symbolizer


def open_sampler(options: CaptureOptions, symbolizer: Symbolizer) -> Sampler:
    return Sampler(
        symbolizer,
        options.max_sample_rate,
        lambda name: name in LIFECYCLE_FUNCTIONS or is_selected(name, options.functions),
    )


def affordable_rate(options: CaptureOptions, ranks: int, budget_share: float = 1.0) -> float:
    """Samples a second, for all ranks together."""
    if options.overhead is None:
        return options.max_sample_rate
    rate = ranks * options.overhead * budget_share / SECONDS_PER_SAMPLE
    return min(options.max_sample_rate, rate)

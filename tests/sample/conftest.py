from contextlib import closing

import pytest
from sample.common import key_of

from mpitrace.capture.sample.sampler import Sampler
from mpitrace.profile.selection import is_local
from mpitrace.stacks.reader import StackReader
from mpitrace.stacks.symbols import Symbolizer
from support.processes import PATIENCE
from support.requirements import require_root


@pytest.fixture
def symbolizer():
    with closing(Symbolizer()) as symbolizer:
        yield symbolizer


@pytest.fixture
def stacks_of(symbolizer):
    """stacks_of(pid) -> ProcessStacks"""
    require_root()
    with closing(StackReader(symbolizer)) as reader:
        yield lambda pid: reader.read([key_of(pid)], PATIENCE / 8, PATIENCE)[key_of(pid)]


@pytest.fixture
def sampler(symbolizer):
    require_root()
    with closing(Sampler(symbolizer, is_traced=lambda name: not is_local(name))) as sampler:
        yield sampler

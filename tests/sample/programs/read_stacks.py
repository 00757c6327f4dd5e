"""Takes snapshots of one process, and prints a line after each fifty that stopped it."""

import itertools
import sys

from mpitrace.stacks.reader import StackReader
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.target.procfs import read_stat

reader = StackReader(Symbolizer())
key = read_stat(int(sys.argv[1])).key
for goal in itertools.count(50, 50):
    stops = 0
    while stops < 50:
        stacks = reader.read([key])[key]
        assert stacks.threads, stacks.error
        stops += any(thread.paused_seconds for thread in stacks.threads)
    print(goal, "stops", flush=True)

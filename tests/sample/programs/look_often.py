"""Samples one process and takes snapshots of it, then prints the functions that those showed."""

import sys
import time

from mpitrace.capture.sample.sampler import Sampler
from mpitrace.stacks.reader import StackReader
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.target.procfs import read_stat

symbolizer = Symbolizer()
key = read_stat(int(sys.argv[1])).key
reader, sampler = StackReader(symbolizer), Sampler(symbolizer)
sampler.add(key)
functions, rounds, end = set(), 0, time.monotonic() + 1.5
while rounds < 20 or time.monotonic() < end:
    threads = reader.read([key])[key].threads
    functions |= {frame.function for thread in threads for frame in thread.frames}
    rounds += 1
print(*functions)

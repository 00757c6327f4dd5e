"""swap_links.py PID...: changes the ranks' probes over and over, as the governor does now and then.

MPI_Barrier and MPI_Allreduce always keep a probe. Once a file named "report" appears, it prints
their counts.
"""

import json
import os
import random
import sys
import time
from collections import Counter

from mpitrace.capture.bpf.choice import open_attacher
from mpitrace.capture.bpf.probes import RankProbes
from mpitrace.capture.bpf.tables import Tables
from mpitrace.target.image import Image

# Few enough that a rank often asks for the probes that another has had since earlier.
CHOICES = [{}, {"MPI_Bcast": "sampled"}, {"MPI_Barrier": "counted", "MPI_Bcast": "sampled"}]
SWAPS = 12

attacher = open_attacher(0)
tables = Tables(attacher.program)
ranks = {}
for slot, pid in enumerate(map(int, sys.argv[1:]), 1):
    image = Image(pid)
    image.refresh()
    attacher.program.ranks.reset(slot)
    ranks[slot] = RankProbes(attacher, image, slot, (), ranks=2)
    ranks[slot].take_in_libraries()
    ranks[slot].apply("timed", {})
print("attached", flush=True)


def wait_for_calls(slot):
    target = tables.totals()[slot]["entries"] + 100
    while tables.totals()[slot]["entries"] < target:
        time.sleep(0.002)


choose = random.Random(4).choice
for _ in range(SWAPS):
    for slot, probes in ranks.items():
        wait_for_calls(slot)
        shed = choose(CHOICES)
        probes.apply("timed", shed)
        if shed:
            attacher.close_soon(*probes.peek({"MPI_Bcast"}))
print("swapped", flush=True)

while not os.path.exists("report"):
    time.sleep(0.02)
report = []
for slot, probes in ranks.items():
    calls = Counter(dropped=int(tables.totals()[slot]["dropped"]))
    for site in tables.sites()[slot]:
        calls[probes.names[site["function"]]] += int(site["calls"])
    report.append(calls)
    probes.close()
attacher.close()
print(json.dumps(report))

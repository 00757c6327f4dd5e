"""Every threshold that decides whether a job stands still, is hung, or may be ended."""

# Does the job stand still?

# Healthy ranks often go this long between two MPI calls.
MIN_STALL_SECONDS = 1.0
# Where calls are not counted, progress is seen only now and then, so a rank gets longer.
UNCOUNTED_STALL_SECONDS = 2 * MIN_STALL_SECONDS
# A pause of this length is long, however long the job was watched.
LONG_STALL_SECONDS = 10.0
# A shorter one is long if it fills this share of the watch, so that a brief watch gets a verdict.
LONG_STALL_SHARE = 0.6
# The job has come out of its longest call, so a stall must last this many times as long.
LONGEST_CALL_FACTOR = 2.0

# What does a rank do meanwhile?

# A runnable rank that got less CPU time than this had no chance to make progress.
STARVED_CPU_SECONDS = 0.001
# A blocked rank's timers and helper threads use less of a CPU than this.
BUSY_CPU_SHARE = 0.02
# With this share of a rank's time in Test and Iprobe, the code around them is a polling loop.
POLLING_SHARE = 0.1
# While a rank waits, its MPI library may read and write this much of its own.
IDLE_IO_BYTES = 1 << 16
# A rank that only waits touches no new memory, though the kernel may move some of its pages.
IDLE_PAGE_FAULTS = 4096
# A launcher or a scheduler that ends a job kills its ranks within this time of each other.
ENDED_TOGETHER_SECONDS = 1.0
# Two nodes' clocks, or two looks of a watcher, cannot order endings that are closer than this.
CLEARLY_EARLIER_SECONDS = 0.3
# A rank that catches SIGTERM lives on until the scheduler's SIGKILL, for up to this long.
SCHEDULER_GRACE_SECONDS = 60.0

# Is it hung?

# A shorter stall may be a slow step or a crowded node, so it never gives high confidence.
CONFIDENT_STALL_SECONDS = 4.0
# With no stack to look at, only the length of a stall tells a hang from a serial phase.
HUNG_WITHOUT_STACKS_SECONDS = 300.0
# A job that was ended this many of its earlier steps into a stay outside MPI had not got on.
OVERDUE_STEP_FACTOR = 10.0
# A watch is drawn out to get this many rounds of snapshots, which come slowly on a crowded node.
MIN_SNAPSHOT_ROUNDS = 6
# For those, and to see how a stall that has just begun ends, it overruns by at most this.
OVERTIME_SECONDS = 10.0

# May it be ended?

# One snapshot can miss a transfer. Proof takes this many in a row that show a rank idle in MPI.
IDLE_SNAPSHOTS = 6
# A job that was suspended along with its watcher looks hung as it wakes, so proof must recur.
PROOFS_IN_A_ROW = 2
# Two proofs are at least this far apart.
PROOF_GAP_SECONDS = 0.3
# A small send may only wait for its connection, and a launcher may yet act on a rank's death. So a
# proof that rests on either counts only once the standstill has been watched for this long.
SLOW_PROOF_SECONDS = 6.0
# A stall without proof is announced after this long. Shorter ones would only be noise.
ANNOUNCE_STALL_SECONDS = 3.0
# Between SIGTERM and SIGKILL, the launcher has this long to end its ranks and clean up.
TERMINATE_GRACE_SECONDS = 10.0

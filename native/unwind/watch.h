/* Follows one thread through wall-clock time.
 *
 * Each CPU-clock sample stands for one period. What is left of the elapsed time, the thread spent
 * asleep, waiting for a CPU, or in a kernel that we may not sample. A tick that finds the thread
 * off the CPU claims its interval out of that remainder. What nothing claims stays unobserved.
 */
#ifndef MPITRACE_WATCH_H
#define MPITRACE_WATCH_H

#include "faults.h"
#include "pause.h"
#include "ring.h"
#include "tally.h"

enum method { METHOD_NONE, METHOD_PAUSES, METHOD_USER_CLOCK, METHOD_WALL_CLOCK };

struct watch {
    pid_t tid;
    bool gone;
    bool calls_mpi; /* or is the main thread: only then is its sleep of interest */
    enum method method;
    uint64_t cpu_ticks;
    int64_t period, ticked_at, active_at, unclaimed;
    struct awake awake;
    size_t stack_bytes;
    /* Samples whose copy ended too soon: at its length, and before it, at an untouched page. */
    unsigned short_copies, broken_copies;
    /* While not 0, each sample is unwound at once, and so can go on into the live stack. It counts
     * down the samples that had no need to. */
    unsigned promptness;
    bool is_prompt; /* as the clock was opened */
    struct ring clock, switches;
    uint64_t resting_position;
    struct observation resting;
    struct tally tally;
    /* Of the main thread only. This tally counts faults outside MPI, and not nanoseconds. */
    struct faults faults;
    struct tally fault_tally;
    uint64_t samples;
    int64_t paused;
};

struct tick {
    int64_t at;
    int64_t interval; /* the mean time between ticks */
    int64_t period;   /* of the CPU clock */
    size_t ring_samples;
    int64_t displaced_after; /* a thread that left the CPU later than this made way for us */
};

void watch_init(struct watch *watch, pid_t tid, bool is_main);
void watch_deinit(struct watch *watch);

/* Starts sampling by the best method that is allowed. */
void watch_start(struct watch *watch, const struct tick *tick);
void watch_stop(struct watch *watch, struct process *process);

/* Looks, once, whether the thread sleeps in an MPI call. */
bool watch_sleeps_in_mpi(struct watch *watch, struct process *process);

/* Takes the samples that wait in the ring. */
void watch_collect(struct watch *watch, struct process *process);

/* For the methods that use perf events. Returns whether it found the thread off the CPU. */
bool watch_tick(struct watch *watch, struct process *process, const struct tick *tick);

/* For METHOD_PAUSES. Returns the time that a pause would stand for, or 0 if none is needed. */
int64_t watch_peek(struct watch *watch, struct process *process, const struct tick *tick);
void watch_paused(struct watch *watch, struct process *process, const struct pause *pause,
                  int64_t weight);

#endif

#include "sampler.h"

#include "channel.h"
#include "confine.h"
#include "python.h"
#include "watch.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

enum {
    /* Not a round number, so that it keeps step with nothing in the job. */
    SHORTEST_PERIOD = 2486507,
    SHORTEST_PAUSE_INTERVAL = 50 * MILLISECOND,
    SAMPLES_PER_PAUSE = 5, /* what a pause counts for against the limit */
    PAUSE_BATCH = 128,
    PAUSE_STACK_BYTES = 128 * 1024,
    FEW_THREADS = 4,
    SCAN_INTERVAL_PER_RANK = 25 * MILLISECOND,
    SHORTEST_SCAN_INTERVAL = 200 * MILLISECOND,
    SCANS_PER_LOOK = 8,
    IDLE_SECONDS = 5,
};

struct rank {
    struct rank *next;
    struct process process;
    struct watch *watches;
    size_t count;
    unsigned scans;
    int64_t next_scan;
    int refusal;
};

static struct rank *ranks;
static int64_t rank_count;
static double limit = 1000;
static struct tick clock_tick = {.period = SHORTEST_PERIOD};
static struct tick pause_tick;
static int64_t next_tick, next_pauses, absence_seen_at;

/* From a half to one and a half times `mean`. */
static int64_t jittered(int64_t mean)
{
    static unsigned short seed[3];
    return mean / 2 + (int64_t)(erand48(seed) * (double)mean);
}

/* Steps of a quarter, with slack on the way down, since a new period means new events. */
static void set_rates(void)
{
    size_t threads = 0, prompt_threads = 0;
    for (struct rank *rank = ranks; rank; rank = rank->next)
        for (struct watch *watch = rank->watches; watch < rank->watches + rank->count; watch++) {
            threads += watch->method != METHOD_NONE;
            prompt_threads += watch->clock.page && watch->is_prompt;
        }
    /* A sample that wakes us costs half as much again. */
    int64_t needed = (int64_t)(((double)threads + (double)prompt_threads / 2) / limit * SECOND);
    if (needed > clock_tick.period || needed < clock_tick.period * 2 / 3)
        for (clock_tick.period = SHORTEST_PERIOD; clock_tick.period < needed;)
            clock_tick.period += clock_tick.period / 4;
    /* Ticks look for threads that are off the CPU. While there are none, a tick only has to
     * empty the rings before they fill. */
    bool sees_absence = now() - absence_seen_at < SECOND + 4 * clock_tick.period;
    clock_tick.interval = (sees_absence ? 2 : 4) * clock_tick.period;
    clock_tick.ring_samples = threads < FEW_THREADS ? 32 : 8;
    pause_tick.interval = SAMPLES_PER_PAUSE * needed;
    if (pause_tick.interval < SHORTEST_PAUSE_INTERVAL)
        pause_tick.interval = SHORTEST_PAUSE_INTERVAL;
}

static struct watch *watch_of(struct rank *rank, pid_t tid)
{
    for (size_t i = 0; i < rank->count; i++)
        if (rank->watches[i].tid == tid)
            return &rank->watches[i];
    /* Threads that have ended keep their place until the next drain. */
    if (rank->count == (size_t)2 * MAX_THREADS)
        return NULL;
    rank->watches = must_resize(rank->watches, rank->count + 1, sizeof *rank->watches);
    watch_init(&rank->watches[rank->count], tid, tid == rank->process.pid);
    return &rank->watches[rank->count++];
}

/* Most threads of most ranks only ever sleep, and get no events and no share of the limit. */
static bool deserves_sampling(struct rank *rank, struct watch *watch)
{
    struct thread_status status;
    if (watch->tid == rank->process.pid)
        return true;
    if (!thread_status(rank->process.pid, watch->tid, &status))
        return false;
    bool has_worked = rank->scans > 0 && status.cpu_ticks >= watch->cpu_ticks + 2;
    watch->cpu_ticks = status.cpu_ticks;
    return has_worked || status.state == 'R' ||
           (rank->scans % SCANS_PER_LOOK == 0 && watch_sleeps_in_mpi(watch, &rank->process));
}

static void scan_threads(struct rank *rank)
{
    pid_t tids[MAX_THREADS];
    size_t count = process_threads(&rank->process, tids);
    for (size_t i = 0; i < rank->count; i++)
        rank->watches[i].gone = true;
    for (size_t i = 0; i < count; i++) {
        struct watch *watch = watch_of(rank, tids[i]);
        if (!watch)
            break;
        watch->gone = false;
        if (watch->method == METHOD_NONE && deserves_sampling(rank, watch))
            watch_start(watch, &clock_tick);
    }
    int64_t idle_since = now() - IDLE_SECONDS * SECOND - 4 * clock_tick.interval;
    for (struct watch *watch = rank->watches; watch < rank->watches + rank->count; watch++)
        if (watch->gone || (watch->tid != rank->process.pid && watch->active_at < idle_since))
            watch_stop(watch, &rank->process);
    /* Libraries come and go, and one may take another's place. */
    if (++rank->scans % (8 * SCANS_PER_LOOK) == 0)
        process_refresh(&rank->process);
    int64_t interval = rank_count * SCAN_INTERVAL_PER_RANK;
    rank->next_scan =
        now() + jittered(interval > SHORTEST_SCAN_INTERVAL ? interval : SHORTEST_SCAN_INTERVAL);
}

int sampler_add(pid_t pid, uint64_t start_ticks)
{
    struct rank *rank = must_allocate(sizeof *rank);
    confine_blame(pid);
    int error = process_init(&rank->process, pid, start_ticks);
    rank->next = ranks;
    ranks = rank;
    rank_count++;
    if (!error) {
        set_rates();
        scan_threads(rank);
        if (rank->count && rank->watches[0].method == METHOD_PAUSES && !may_trace(pid))
            error = EPERM;
    }
    if (error)
        sampler_remove(pid);
    confine_blame(0);
    return error;
}

void sampler_remove(pid_t pid)
{
    struct rank **link = &ranks;
    while (*link && (*link)->process.pid != pid)
        link = &(*link)->next;
    struct rank *rank = *link;
    if (!rank)
        return;
    *link = rank->next;
    rank_count--;
    for (size_t i = 0; i < rank->count; i++)
        watch_deinit(&rank->watches[i]);
    free(rank->watches);
    process_deinit(&rank->process);
    free(rank);
}

void sampler_limit(double samples_per_second)
{
    limit = samples_per_second;
    next_tick = next_pauses = now();
}

void sampler_set_hidden_returns(char *request)
{
    pid_t pid = (pid_t)strtol(request, &request, 10);
    struct rank *rank = ranks;
    while (rank && rank->process.pid != pid)
        rank = rank->next;
    if (!rank)
        return;
    struct process *process = &rank->process;
    process->hidden_count = 0;
    for (uint64_t address; (address = strtoull(request, &request, 10));) {
        process->hidden_returns =
            must_resize(process->hidden_returns, process->hidden_count + 1, sizeof address);
        process->hidden_returns[process->hidden_count++] = address;
    }
}

void sampler_answer_bell(void)
{
    ring_silence_bell();
    for (struct rank *rank = ranks; rank; rank = rank->next) {
        confine_blame(rank->process.pid);
        for (struct watch *watch = rank->watches; watch < rank->watches + rank->count; watch++)
            if (watch->is_prompt)
                watch_collect(watch, &rank->process);
    }
    confine_blame(0);
}

struct pending {
    struct rank *rank;
    struct watch *watch;
    int64_t weight;
};

static void take_pauses(struct pause *pauses, const struct pending *pending, size_t count)
{
    confine_blame(0);
    pause_threads(pauses, count, now() + 250 * MILLISECOND);
    for (size_t i = 0; i < count; i++) {
        struct rank *rank = pending[i].rank;
        confine_blame(rank->process.pid);
        if (pauses[i].error != EAGAIN)
            rank->refusal = pauses[i].error == EPERM ? EPERM : 0;
        if (!pauses[i].error)
            watch_paused(pending[i].watch, &rank->process, &pauses[i], pending[i].weight);
    }
}

static void sample_by_pauses(void)
{
    static unsigned char buffers[PAUSE_BATCH][PAUSE_STACK_BYTES];
    struct pause pauses[PAUSE_BATCH];
    struct pending pending[PAUSE_BATCH];
    size_t count = 0;
    for (struct rank *rank = ranks; rank; rank = rank->next) {
        for (struct watch *watch = rank->watches; watch < rank->watches + rank->count; watch++) {
            if (watch->method != METHOD_PAUSES)
                continue;
            confine_blame(rank->process.pid);
            int64_t weight = watch_peek(watch, &rank->process, &pause_tick);
            /* Never stop another process that has been given the rank's PID. */
            if (!weight || !process_is_alive(&rank->process) ||
                !thread_status(rank->process.pid, watch->tid, &(struct thread_status){0}))
                continue;
            pending[count] = (struct pending){rank, watch, weight};
            pauses[count] = (struct pause){.pid = rank->process.pid,
                                           .tid = watch->tid,
                                           .awake = &watch->awake,
                                           .buffer = buffers[count],
                                           .buffer_bytes = PAUSE_STACK_BYTES};
            if (++count == PAUSE_BATCH) {
                take_pauses(pauses, pending, count);
                count = 0;
            }
        }
    }
    take_pauses(pauses, pending, count);
}

static void sample_by_clocks(void)
{
    for (struct rank *rank = ranks; rank; rank = rank->next) {
        confine_blame(rank->process.pid);
        for (struct watch *watch = rank->watches; watch < rank->watches + rank->count; watch++)
            if (watch->clock.page && watch_tick(watch, &rank->process, &clock_tick))
                absence_seen_at = clock_tick.at;
        if (clock_tick.at >= rank->next_scan)
            scan_threads(rank);
    }
}

int64_t sampler_run(int64_t woke_at)
{
    int64_t at = now();
    if (!ranks)
        return at + 3600 * SECOND;
    if (at >= next_tick) {
        set_rates();
        clock_tick.at = at;
        bool is_punctual = woke_at >= next_tick && woke_at - next_tick < 50 * MICROSECOND;
        clock_tick.displaced_after = is_punctual ? next_tick : woke_at - 50 * MICROSECOND;
        sample_by_clocks();
        /* On a full node each wake-up takes a CPU from a rank, so pauses use the same one. */
        if (at >= next_pauses) {
            pause_tick.at = at;
            sample_by_pauses();
            next_pauses = at + jittered(pause_tick.interval);
        }
        next_tick = at + jittered(clock_tick.interval);
        confine_blame(0);
    }
    return next_tick;
}

void sampler_drain(void)
{
    for (struct rank *rank = ranks; rank; rank = rank->next) {
        enum method method = METHOD_NONE;
        uint64_t samples = 0;
        int64_t paused = 0;
        size_t kept = 0;
        confine_blame(rank->process.pid);
        for (struct watch *watch = rank->watches; watch < rank->watches + rank->count; watch++) {
            watch_collect(watch, &rank->process);
            tally_drain(&watch->tally, rank->process.pid, watch->tid);
            /* Page faults pass for the nanoseconds of a thread 0. */
            tally_drain(&watch->fault_tally, rank->process.pid, 0);
            if (watch->tid == rank->process.pid)
                method = watch->method;
            samples += watch->samples;
            paused += watch->paused;
            watch->samples = watch->paused = 0;
            if (watch->gone)
                watch_deinit(watch);
            else
                rank->watches[kept++] = *watch;
        }
        rank->count = kept;
        channel_print("rank\t%d\t%d\t%" PRIu64 "\t%" PRId64 "\t%d\t%d", rank->process.pid, method,
                      samples, paused, rank->refusal, python_is_unreadable(&rank->process));
        channel_end_line();
    }
    confine_blame(0);
}

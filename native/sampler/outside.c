/* SPDX-License-Identifier: Apache-2.0 */
#include "outside.h"

#include "pace.h"
#include "phases.h"
#include "python.h"
#include "trail.h"
#include "weave.h"

#include <unistd.h>

enum {
    /* Not a round number, so that it keeps step with nothing in the job. */
    SHORTEST_PERIOD = 4973011,
    /* With its registers, a sample then takes just under 16 KB. */
    STACK_BYTES = 15872,
    RING_SAMPLES = 16,
    CUT_SAMPLES_TO_HURRY = 16,
    FRESH_AGE = 500 * MICROSECOND,
    TRAIL_REACH = 16384,
    TRAIL_MICROSECONDS = 20,
    SCAN_SECONDS = 1,
    CLOCK_SAMPLES_A_FAULT_SAMPLE = 4,
};

static struct walk walk;

static void add_walk(struct rank *rank, uint32_t kind, int64_t ns)
{
    static struct observation seen;
    struct activity activity = walk_activity(&walk);
    if (!activity.known || activity.call)
        return;
    observation_init(&seen, &walk, &activity);
    struct place *inner = seen.places;
    if (seen.path.count && store_is_crowded(&rank->store) && inner->module &&
        !inner->module->python)
        inner->offset = module_function_start(inner->module, inner->offset);
    uint32_t stack = store_stack(&rank->store, &rank->process, 0, seen.places, seen.path.count);
    store_time(&rank->store,
               (struct mpitrace_path_time){.kind = kind, .stack = stack, .ns = (uint64_t)ns});
}

static void take_sample(struct rank *rank, struct thread *thread, struct capture capture)
{
    if (phases_was_paused(rank, thread->clock.sampled_at))
        return;
    bool is_fresh = now() - thread->clock.sampled_at < FRESH_AGE;
    capture.live = is_fresh ? rank_live_stack(rank, thread) : NULL;
    capture.has_run_on = true;
    walk_stack(&walk, &rank->process, &capture);
    struct activity activity = walk_activity(&walk);
    if (!activity.known || activity.call)
        return;
    thread->cut_samples += walk.end == WALK_TRUNCATED;
    capture.is_in_mpi_now = python_of(&rank->process) && rank_thread_is_in_mpi(rank, thread);
    if (!weave_python(&walk, &rank->process, thread->tid, &capture) && is_fresh &&
        !capture.is_in_mpi_now)
        rank_walk_python(rank, thread, &walk);
    add_walk(rank, MPITRACE_TIME_ON_CPU, thread->period);
}

static void take_fault(struct rank *rank, struct capture capture)
{
    struct thread *thread = rank_thread(rank, (uint64_t)rank->process.pid);
    bool is_fresh = thread && now() - rank->faults.ring.sampled_at < FRESH_AGE;
    capture.live = is_fresh ? rank_live_stack(rank, thread) : NULL;
    capture.has_run_on = true;
    walk_stack(&walk, &rank->process, &capture);
    weave_python(&walk, &rank->process, rank->process.pid, &capture);
    add_walk(rank, MPITRACE_TIME_FAULTS, rank->faults.period);
}

void outside_collect(struct rank *rank)
{
    struct capture capture;
    EACH_THREAD (rank, thread)
        while (thread->clock.page && ring_next(&thread->clock, &capture))
            take_sample(rank, thread, capture);
    while (rank->faults.ring.page && ring_next(&rank->faults.ring, &capture))
        take_fault(rank, capture);
}

static bool walk_sleeper(struct rank *rank, struct thread *thread)
{
    if (rank_peek(rank, thread, &walk, true))
        return true;
    struct trail trail;
    struct thread_status status;
    bool is_found = trail_init(&trail, rank, thread, TRAIL_REACH) &&
                    thread_status(rank->process.pid, thread->tid, &status) && status.state != 'R' &&
                    trail_walk_latest(&walk, rank, thread, &trail);
    trail_deinit(&trail);
    if (is_found)
        weave_python(&walk, &rank->process, thread->tid, NULL);
    return is_found;
}

static bool walk_runner(struct rank *rank, struct thread *thread)
{
    if (rank_walk_python(rank, thread, &walk))
        return true;
    struct trail trail;
    bool is_found = trail_init(&trail, rank, thread, TRAIL_REACH);
    /* Sleeping also hands the CPU back, if it is this thread's that we have taken. */
    if (is_found)
        usleep(TRAIL_MICROSECONDS);
    is_found = is_found && trail_walk_live(&walk, rank, thread, &trail);
    trail_deinit(&trail);
    return is_found;
}

static bool has_finalized(struct rank *rank)
{
    EACH_THREAD (rank, thread)
        if (thread->record >= 0 &&
            rank_function_class(rank, thread->call.function) == FUNCTION_FINALIZE)
            return true;
    return false;
}

bool outside_tick(struct rank *rank, struct thread *thread, int64_t ns)
{
    struct thread_status status;
    if (!rank->has_begun || has_finalized(rank) || phases_was_paused(rank, now()) ||
        !thread_status(rank->process.pid, thread->tid, &status))
        return false;
    bool is_running = status.state == 'R';
    if (is_running && thread->clock.page)
        return false;
    if ((is_running ? walk_runner : walk_sleeper)(rank, thread) &&
        rank_thread_is_unmoved(rank, thread))
        add_walk(rank, MPITRACE_TIME_ELAPSED, ns);
    return true;
}

/* Most threads that make no MPI call only ever sleep. */
static void find_busy_threads(struct rank *rank)
{
    rank_list_threads(rank);
    EACH_THREAD (rank, thread) {
        struct thread_status status;
        if (thread->record >= 0 || !thread_status(rank->process.pid, thread->tid, &status))
            continue;
        thread->is_busy = status.state == 'R' || status.cpu_ticks >= thread->cpu_ticks + 2;
        thread->cpu_ticks = status.cpu_ticks;
    }
    rank->next_scan = now() + pace_interval(SCAN_SECONDS * SECOND);
}

static void fit_clock(struct rank *rank, struct thread *thread)
{
    /* Python's frames, and those beyond the copy, must be read at once. A wake-up costs more. */
    bool is_prompt = thread->cut_samples >= CUT_SAMPLES_TO_HURRY || python_of(&rank->process);
    int64_t period = (int64_t)SHORTEST_PERIOD << (pace_slowdown + is_prompt);
    if (period == thread->period && is_prompt == thread->is_prompt)
        return;
    ring_close(&thread->clock);
    thread->period = period;
    thread->is_prompt = is_prompt;
    bool is_open = (is_prompt ? ring_open_prompt_clock : ring_open_clock)(
        &thread->clock, thread->tid, period, STACK_BYTES, RING_SAMPLES);
    if (!is_open && thread->tid == rank->process.pid && process_is_alive(&rank->process))
        rank->sampling.flags |= MPITRACE_SAMPLING_NO_PERF;
}

size_t outside_fit_clocks(struct rank *rank)
{
    if (!rank->has_begun)
        return 1;
    bool is_over = has_finalized(rank);
    if (!is_over && now() >= rank->next_scan && !(rank->sampling.flags & MPITRACE_SAMPLING_NO_PERF))
        find_busy_threads(rank);
    if (!is_over && !(rank->sampling.flags & MPITRACE_SAMPLING_NO_PERF))
        faults_fit(&rank->faults, rank->process.pid,
                   (int64_t)CLOCK_SAMPLES_A_FAULT_SAMPLE * SHORTEST_PERIOD << pace_slowdown,
                   rank->process.python);
    size_t sampled = 0;
    EACH_THREAD (rank, thread) {
        if (!is_over && (thread->record >= 0 || thread->is_busy)) {
            fit_clock(rank, thread);
            sampled++;
        } else {
            ring_close(&thread->clock);
            thread->period = 0;
        }
    }
    return sampled;
}

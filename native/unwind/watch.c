#include "watch.h"

#include "peek.h"

enum {
    /* With its registers, a sample then takes just under 8 KB. */
    FIRST_STACK_BYTES = 7680,
    SHORT_COPIES_TO_GROW = 3,
    /* A late tick stands for at most this many intervals. */
    MAX_INTERVALS = 4,
};

static unsigned char stack_buffer[256 * 1024];
static struct walk walk;

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

void watch_init(struct watch *watch, pid_t tid, bool is_main)
{
    *watch = (struct watch){.tid = tid, .calls_mpi = is_main, .stack_bytes = FIRST_STACK_BYTES};
}

void watch_deinit(struct watch *watch)
{
    ring_close(&watch->clock);
    ring_close(&watch->switches);
    tally_deinit(&watch->tally);
}

static struct observation judge_walk(struct watch *watch)
{
    struct activity activity = walk_activity(&walk);
    watch->samples++;
    watch->short_copies += activity.wants_more;
    watch->calls_mpi |= activity.call != NULL;
    return observation_of(&walk, &activity);
}

static struct observation observe(struct watch *watch, struct process *process,
                                  const struct capture *capture)
{
    walk_stack(&walk, process, capture);
    return judge_walk(watch);
}

static void open_clock(struct watch *watch, const struct tick *tick)
{
    ring_close(&watch->clock);
    watch->period = tick->period;
    watch->short_copies = 0;
    if (!ring_open_clock(&watch->clock, watch->tid, tick->period, watch->stack_bytes,
                         tick->ring_samples)) {
        ring_close(&watch->switches);
        watch->method = METHOD_PAUSES;
    }
}

void watch_start(struct watch *watch, const struct tick *tick)
{
    watch->method = METHOD_USER_CLOCK;
    open_clock(watch, tick);
    if (watch->clock.page && ring_open_switches(&watch->switches, watch->tid))
        watch->method = METHOD_WALL_CLOCK;
    watch->ticked_at = watch->active_at = now();
    watch->unclaimed = 0;
    watch->resting = (struct observation){0};
}

void watch_stop(struct watch *watch, struct process *process)
{
    watch_collect(watch, process);
    ring_close(&watch->clock);
    ring_close(&watch->switches);
    watch->method = METHOD_NONE;
}

void watch_collect(struct watch *watch, struct process *process)
{
    struct capture capture;
    while (watch->clock.page && ring_next(&watch->clock, &capture)) {
        struct observation observation = observe(watch, process, &capture);
        tally_add(&watch->tally, &observation, watch->period);
        watch->unclaimed -= watch->period;
        watch->active_at = watch->ticked_at;
    }
}

static size_t copy_bytes(const struct watch *watch)
{
    return watch->stack_bytes < RING_MAX_STACK_BYTES ? 4 * watch->stack_bytes : sizeof stack_buffer;
}

static bool observe_sleeper(struct watch *watch, struct process *process,
                            struct observation *observation)
{
    struct blocked_call call;
    if (!peek(&walk, &call, process, watch->tid))
        return false;
    awake_note_sleep(&watch->awake, may_be_cut_short(call.number, call.arguments));
    *observation = judge_walk(watch);
    return true;
}

bool watch_sleeps_in_mpi(struct watch *watch, struct process *process)
{
    struct observation observation;
    return observe_sleeper(watch, process, &observation) && observation.call;
}

static struct observation observe_switched_out(struct watch *watch, struct process *process,
                                               const struct tick *tick)
{
    const struct observation nothing = {0};
    uint64_t position = ring_position(&watch->switches);
    if (position == watch->resting_position && watch->resting.known)
        return watch->resting;
    struct observation observation = nothing;
    struct capture capture;
    int64_t since;
    if (position == 0) {
        observe_sleeper(watch, process, &observation);
    } else if (ring_switched_out(&watch->switches, position, &capture.registers, &since) &&
               since < tick->displaced_after) {
        capture_copy_stack(&capture, watch->tid, stack_buffer, copy_bytes(watch));
        if (ring_position(&watch->switches) == position)
            observation = observe(watch, process, &capture);
    }
    watch->resting_position = position;
    watch->resting = observation;
    return observation;
}

static int64_t advance(struct watch *watch, const struct tick *tick)
{
    int64_t elapsed = tick->at > watch->ticked_at ? tick->at - watch->ticked_at : 0;
    watch->ticked_at += elapsed;
    watch->unclaimed = smaller(watch->unclaimed + elapsed, SECOND + MAX_INTERVALS * tick->interval);
    return smaller(elapsed, MAX_INTERVALS * tick->interval);
}

bool watch_tick(struct watch *watch, struct process *process, const struct tick *tick)
{
    int64_t weight = advance(watch, tick);
    watch_collect(watch, process);
    struct observation observation = {0};
    if (watch->calls_mpi && watch->unclaimed > 0) {
        if (watch->method == METHOD_WALL_CLOCK) {
            observation = observe_switched_out(watch, process, tick);
            /* This method sees every reason for being off the CPU, so a tick may also claim time
             * that earlier ticks missed. */
            weight += weight / 4;
        } else {
            observe_sleeper(watch, process, &observation);
        }
        if (observation.known) {
            weight = smaller(weight, watch->unclaimed);
            tally_add(&watch->tally, &observation, weight);
            watch->unclaimed -= weight;
            watch->active_at = tick->at;
        }
    }
    bool grow =
        watch->short_copies >= SHORT_COPIES_TO_GROW && watch->stack_bytes < RING_MAX_STACK_BYTES;
    if (grow)
        watch->stack_bytes = (size_t)smaller(4 * (int64_t)watch->stack_bytes, RING_MAX_STACK_BYTES);
    if (grow || watch->period != tick->period)
        open_clock(watch, tick);
    return observation.known;
}

int64_t watch_peek(struct watch *watch, struct process *process, const struct tick *tick)
{
    int64_t weight = advance(watch, tick);
    struct observation observation;
    if (!observe_sleeper(watch, process, &observation))
        return weight;
    if (watch->calls_mpi) {
        tally_add(&watch->tally, &observation, weight);
        watch->active_at = tick->at;
    }
    return 0;
}

void watch_paused(struct watch *watch, struct process *process, const struct pause *pause,
                  int64_t weight)
{
    struct observation observation = observe(watch, process, &pause->capture);
    tally_add(&watch->tally, &observation, weight);
    watch->active_at = watch->ticked_at;
    watch->paused += pause->length;
}

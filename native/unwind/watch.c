#include "watch.h"

#include "peek.h"
#include "python.h"
#include "weave.h"

enum {
    /* With its registers, a sample then takes just under 8 KB. */
    FIRST_STACK_BYTES = 7680,
    SHORT_COPIES_TO_GROW = 2,
    PROMPT_SAMPLES = 512,
    WAKE_UP_COST = 15 * MICROSECOND,
    /* How long a thread may have run since a sample, for its live stack to be trusted, and to be
     * read at all. */
    FRESH_AGE = 20 * MICROSECOND,
    OLDEST_AGE = 500 * MICROSECOND,
    /* The same for its Python frames, outside MPI. In a call, they can be checked at any age. */
    OLDEST_PYTHON_AGE = 3 * MILLISECOND,
    CLOCK_SAMPLES_A_FAULT_SAMPLE = 8,
    /* A late tick stands for at most this many intervals. */
    MAX_INTERVALS = 4,
};

static unsigned char stack_buffer[RING_MAX_STACK_BYTES];
static struct walk walk;
static struct live_stack live;
/* What the latest walk has shown. */
static struct observation seen;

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
    ring_close(&watch->faults.ring);
    tally_deinit(&watch->tally);
    tally_deinit(&watch->fault_tally);
}

static void judge_walk(struct watch *watch)
{
    struct activity activity = walk_activity(&walk);
    watch->samples++;
    watch->calls_mpi |= activity.call != NULL;
    observation_init(&seen, &walk, &activity);
}

/* Reading Python's frames, and the wake-up for it, cost about as much as the sample itself. */
static void add_python(struct watch *watch, struct process *process, const struct capture *capture)
{
    watch->samples += weave_python(&walk, process, watch->tid, capture);
}

/* `age` is for how long the thread may have run since the capture. */
static void observe(struct watch *watch, struct process *process, struct capture capture,
                    int64_t age)
{
    live.tid = watch->tid;
    live.reads = 0;
    capture.live = age <= OLDEST_AGE ? &live : NULL;
    capture.has_run_on = age > FRESH_AGE;
    walk_stack(&walk, process, &capture);
    if (age <= OLDEST_PYTHON_AGE || (process->python && walk_activity(&walk).call))
        add_python(watch, process, &capture);
    judge_walk(watch);
}

static void open_clock(struct watch *watch, const struct tick *tick)
{
    ring_close(&watch->clock);
    watch->period = tick->period;
    watch->short_copies = watch->broken_copies = 0;
    watch->is_prompt = watch->promptness > 0;
    if (!(watch->is_prompt ? ring_open_prompt_clock : ring_open_clock)(
            &watch->clock, watch->tid, tick->period, watch->stack_bytes, tick->ring_samples)) {
        ring_close(&watch->switches);
        watch->method = METHOD_PAUSES;
    }
}

/* A longer copy is cheaper than a wake-up for each sample, but the kernel limits its length. */
static void fit_clock(struct watch *watch, const struct tick *tick)
{
    bool is_short = watch->short_copies >= SHORT_COPIES_TO_GROW;
    bool grow = is_short && !watch->is_prompt && watch->stack_bytes < RING_MAX_STACK_BYTES;
    if (grow)
        watch->stack_bytes = (size_t)smaller(4 * (int64_t)watch->stack_bytes, RING_MAX_STACK_BYTES);
    else if (!watch->is_prompt && (is_short || watch->broken_copies >= SHORT_COPIES_TO_GROW))
        watch->promptness = PROMPT_SAMPLES;
    if (grow || watch->period != tick->period || watch->is_prompt != (watch->promptness > 0))
        open_clock(watch, tick);
}

void watch_start(struct watch *watch, const struct tick *tick)
{
    watch->method = METHOD_USER_CLOCK;
    open_clock(watch, tick);
    if (watch->clock.page && ring_open_switches(&watch->switches, watch->tid))
        watch->method = METHOD_WALL_CLOCK;
    watch->ticked_at = watch->active_at = now();
    watch->unclaimed = 0;
    watch->resting.known = false;
}

void watch_stop(struct watch *watch, struct process *process)
{
    watch_collect(watch, process);
    ring_close(&watch->clock);
    ring_close(&watch->switches);
    watch->method = METHOD_NONE;
}

/* Often the thread has made way for us, and stands where it was sampled. */
static int64_t age_of_sample(const struct watch *watch)
{
    struct registers registers;
    int64_t until;
    if (!watch->is_prompt || !watch->switches.page ||
        !ring_switched_out(&watch->switches, ring_position(&watch->switches), &registers, &until))
        until = now();
    return until - watch->clock.sampled_at;
}

void watch_collect(struct watch *watch, struct process *process)
{
    struct capture capture;
    while (watch->clock.page && ring_next(&watch->clock, &capture)) {
        observe(watch, process, capture, age_of_sample(watch));
        tally_add(&watch->tally, &seen, watch->period);
        watch->unclaimed -= watch->period;
        watch->paused += watch->is_prompt ? WAKE_UP_COST : 0;
        watch->active_at = watch->ticked_at;
        bool was_cut = walk.end == WALK_TRUNCATED || (live.reads && walk.end == WALK_COMPLETE);
        bool was_full = capture.stack_bytes == watch->stack_bytes;
        watch->short_copies += was_cut && was_full;
        watch->broken_copies += was_cut && !was_full;
        if (watch->promptness)
            watch->promptness = was_cut ? PROMPT_SAMPLES : watch->promptness - 1;
        if (python_of(process))
            watch->promptness = PROMPT_SAMPLES;
    }
    while (watch->faults.ring.page && ring_next(&watch->faults.ring, &capture)) {
        observe(watch, process, capture, now() - watch->faults.ring.sampled_at);
        if (!seen.path.call)
            tally_add(&watch->fault_tally, &seen, watch->faults.period);
    }
}

static bool observe_sleeper(struct watch *watch, struct process *process)
{
    struct blocked_call call;
    seen.known = false;
    struct capture capture;
    if (!peek_capture(&walk, &call, process, watch->tid, &capture))
        return false;
    add_python(watch, process, &capture);
    awake_note_sleep(&watch->awake, may_be_cut_short(call.number, call.arguments));
    judge_walk(watch);
    return true;
}

bool watch_sleeps_in_mpi(struct watch *watch, struct process *process)
{
    return observe_sleeper(watch, process) && seen.path.call;
}

static const struct observation *observe_switched_out(struct watch *watch, struct process *process,
                                                      const struct tick *tick)
{
    uint64_t position = ring_position(&watch->switches);
    if (position == watch->resting_position && watch->resting.known)
        return &watch->resting;
    struct capture capture = {0};
    int64_t since;
    seen.known = false;
    if (position == 0) {
        observe_sleeper(watch, process);
    } else if (ring_switched_out(&watch->switches, position, &capture.registers, &since) &&
               since < tick->displaced_after) {
        capture_copy_stack(&capture, watch->tid, stack_buffer, watch->stack_bytes);
        if (ring_position(&watch->switches) == position)
            observe(watch, process, capture, 0);
        seen.known &= !live.reads || ring_position(&watch->switches) == position;
    }
    watch->resting_position = position;
    watch->resting = seen;
    return &watch->resting;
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
    bool is_absent = false;
    if (watch->calls_mpi && watch->unclaimed > 0) {
        const struct observation *observation = &seen;
        if (watch->method == METHOD_WALL_CLOCK) {
            observation = observe_switched_out(watch, process, tick);
            /* This method sees every reason for being off the CPU, so a tick may also claim time
             * that earlier ticks missed. */
            weight += weight / 4;
        } else {
            observe_sleeper(watch, process);
        }
        is_absent = observation->known;
        if (is_absent) {
            weight = smaller(weight, watch->unclaimed);
            tally_add(&watch->tally, observation, weight);
            watch->unclaimed -= weight;
            watch->active_at = tick->at;
        }
    }
    fit_clock(watch, tick);
    if (watch->tid == process->pid)
        faults_fit(&watch->faults, watch->tid, CLOCK_SAMPLES_A_FAULT_SAMPLE * tick->period,
                   process->python);
    return is_absent;
}

int64_t watch_peek(struct watch *watch, struct process *process, const struct tick *tick)
{
    int64_t weight = advance(watch, tick);
    if (!observe_sleeper(watch, process))
        return weight;
    if (watch->calls_mpi) {
        tally_add(&watch->tally, &seen, weight);
        watch->active_at = tick->at;
    }
    return 0;
}

void watch_paused(struct watch *watch, struct process *process, const struct pause *pause,
                  int64_t weight)
{
    /* The copy is long, and the thread has only just been let go. */
    observe(watch, process, pause->capture, OLDEST_AGE);
    tally_add(&watch->tally, &seen, weight);
    watch->active_at = watch->ticked_at;
    watch->paused += pause->length;
}

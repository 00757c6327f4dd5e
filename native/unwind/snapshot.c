#include "snapshot.h"

#include "call_frames.h"
#include "channel.h"
#include "confine.h"
#include "pause.h"
#include "peek.h"
#include "ring.h"
#include "walk.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { BATCH = 256, STACK_BYTES = 512 * 1024, PRINTED_FRAMES = 200, SPARE_SECONDS = 10 };
enum { FINGERPRINT_BYTES = 1024, FRESH_SECONDS = 10, STOP_ATTEMPTS = 20 };

struct target {
    struct process *process;
    pid_t tid;
    char state;
    bool done;
    int error;
    int64_t paused;
    uint64_t fingerprint;
    struct blocked_call call;
    struct awake awake;
    struct ring ring;
    struct walk walk;
    struct call_frames *call_frames;
};

/* A hash of the thread's state, to tell whether it has changed. It leaves out the program
 * counter, which varies even in a loop that changes nothing. */
static uint64_t fingerprint_of(const struct capture *capture)
{
    const struct registers *registers = &capture->registers;
    uint64_t hash = 1;
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        hash = hash_word(hash, registers->value[i]);
    uint64_t word;
    for (uint64_t at = 0; at < FINGERPRINT_BYTES; at += sizeof word)
        if (capture_read(capture, registers->value[STACK_POINTER] + at, &word))
            hash = hash_word(hash, word);
    return hash >> 1;
}

static void keep_call_frames(struct target *target, const struct capture *capture)
{
    free(target->call_frames);
    target->call_frames = call_frames_keep(&target->walk, capture);
}

static void unwind(struct target *target, const struct capture *capture)
{
    confine_blame(target->process->pid);
    walk_stack(&target->walk, target->process, capture);
    keep_call_frames(target, capture);
    confine_blame(0);
    target->fingerprint = fingerprint_of(capture);
}

static bool try_peek(struct target *target)
{
    confine_blame(target->process->pid);
    struct capture capture;
    bool is_asleep =
        peek_capture(&target->walk, &target->call, target->process, target->tid, &capture);
    if (is_asleep)
        keep_call_frames(target, &capture);
    confine_blame(0);
    if (!is_asleep)
        return false;
    bool is_sure = target->walk.end != WALK_LOST && !target->walk.guessed;
    /* A doubtful stack is retried with ptrace only if job control has stopped the thread.
     * Stopping a sleeping one could change its system call. */
    target->done = is_sure || target->state != 'T';
    return true;
}

static bool try_sample(struct target *target)
{
    struct capture capture;
    if (!ring_next(&target->ring, &capture))
        return false;
    unwind(target, &capture);
    target->done = target->walk.end != WALK_TRUNCATED;
    return true;
}

static void capture_without_stopping(struct target *targets, size_t count, int64_t deadline)
{
    size_t waiting = 0;
    for (struct target *target = targets; target < targets + count; target++)
        if (!try_peek(target))
            waiting += ring_open_clock(&target->ring, target->tid, 50 * MICROSECOND,
                                       RING_MAX_STACK_BYTES, 1);
    for (unsigned round = 0; waiting; round++) {
        usleep(500);
        bool is_late = now() > deadline;
        for (struct target *target = targets; target < targets + count; target++) {
            /* It may have gone to sleep instead. */
            if (target->ring.page &&
                (try_sample(target) || (round % 16 == 1 && try_peek(target)) || is_late)) {
                target->awake.is_in_kernel = ring_position(&target->ring) == 0;
                ring_close(&target->ring);
                waiting--;
            }
        }
    }
}

/* Returns whether any thread has yet to show that it may be stopped. */
static bool capture_by_stopping(struct target *targets, size_t count, int64_t deadline)
{
    struct pause pauses[BATCH];
    struct target *paused[BATCH];
    size_t wanted = 0;
    for (struct target *target = targets; target < targets + count; target++) {
        /* It may have gone to sleep meanwhile. */
        if (!target->done)
            try_peek(target);
        if (target->done)
            continue;
        paused[wanted] = target;
        pauses[wanted++] = (struct pause){.pid = target->process->pid,
                                          .tid = target->tid,
                                          .awake = &target->awake,
                                          .buffer = must_resize(NULL, STACK_BYTES, 1),
                                          .buffer_bytes = STACK_BYTES};
    }
    pause_threads(pauses, wanted, deadline);
    bool any_left = false;
    for (size_t i = 0; i < wanted; i++) {
        paused[i]->done = pauses[i].error != EAGAIN;
        any_left |= !paused[i]->done;
        paused[i]->paused = pauses[i].length;
        if (!pauses[i].error)
            unwind(paused[i], &pauses[i].capture);
        else if (paused[i]->done && !paused[i]->walk.count)
            paused[i]->error = pauses[i].error;
        free(pauses[i].buffer);
    }
    return any_left;
}

static void print_target(struct target *target)
{
    const struct walk *walk = &target->walk;
    struct activity activity = walk_activity(walk);
    /* Of a very deep stack, the part around the call says the most. */
    int first = activity.program_frame < PRINTED_FRAMES ? 0 : activity.program_frame - 8;
    int end = walk->count - first < PRINTED_FRAMES ? walk->count : first + PRINTED_FRAMES;
    for (int i = first; i < end; i++)
        module_announce(walk->frames[i].module);
    channel_print("thread\t%d\t%d\t%c\t%d\t%" PRId64 "\t%d\t%d", target->process->pid, target->tid,
                  target->state, target->error, target->paused,
                  walk->end == WALK_COMPLETE && end - first == walk->count, activity.known);
    channel_text(activity.call);
    channel_print("\t%d\t%" PRIu64 "\t%ld\t", activity.program_frame - first, target->fingerprint,
                  target->call.number);
    for (int i = 0; i < SYSCALL_ARGUMENTS; i++)
        channel_print("%" PRIu64 " ", target->call.arguments[i]);
    channel_print("\t");
    for (int i = first; i < end; i++)
        channel_print("%" PRIu64 ":%" PRIu64 " ", module_announce(walk->frames[i].module),
                      walk->frames[i].offset);
    channel_end_line();
    if (target->call_frames)
        call_frames_print(target->call_frames, target->process->pid);
    free(target->call_frames);
}

static void take_batch(struct target *targets, size_t count, int64_t patience)
{
    confine_time((unsigned)(patience / SECOND) + SPARE_SECONDS);
    capture_without_stopping(targets, count, now() + patience / 2);
    int64_t deadline = now() + patience / 2;
    for (int left = STOP_ATTEMPTS;
         capture_by_stopping(targets, count, deadline) && --left && now() < deadline;)
        usleep(AWAKE_MILLISECONDS * 1000);
    for (size_t i = 0; i < count; i++)
        print_target(&targets[i]);
}

static void take_all(struct process *processes, size_t process_count, int64_t patience)
{
    static struct target targets[BATCH];
    size_t count = 0;
    for (struct process *process = processes; process < processes + process_count; process++) {
        pid_t tids[MAX_THREADS];
        size_t threads = process->mapping_count ? process_threads(process, tids) : 0;
        for (size_t i = 0; i < threads; i++) {
            struct thread_status status;
            if (!thread_status(process->pid, tids[i], &status))
                continue;
            targets[count++] = (struct target){.process = process,
                                               .tid = tids[i],
                                               .state = status.state,
                                               .call.number = NO_SYSCALL,
                                               .walk.end = WALK_LOST};
            if (count == BATCH) {
                take_batch(targets, count, patience);
                count = 0;
            }
        }
    }
    take_batch(targets, count, patience);
}

static struct process *earlier;
static size_t earlier_count;

/* Reading its mappings is the dearest part of a process's snapshot. */
static int reuse_or_init(struct process *process, pid_t pid, uint64_t start_ticks)
{
    for (struct process *known = earlier; known < earlier + earlier_count; known++) {
        if (known->pid == pid && known->start_ticks == start_ticks && known->mapping_count &&
            now() < known->next_reading + FRESH_SECONDS * SECOND) {
            *process = *known;
            *known = (struct process){0};
            return 0;
        }
    }
    return process_init(process, pid, start_ticks);
}

void snapshot(char *request)
{
    struct process *processes = NULL;
    size_t count = 0;
    int64_t patience = strtol(request, &request, 10) * MILLISECOND;
    while (*request == ' ') {
        pid_t pid = (pid_t)strtol(request + 1, &request, 10);
        uint64_t start_ticks = strtoull(request, &request, 10);
        processes = must_resize(processes, count + 1, sizeof *processes);
        confine_time(SPARE_SECONDS);
        confine_blame(pid);
        int error = reuse_or_init(&processes[count++], pid, start_ticks);
        confine_blame(0);
        if (error) {
            channel_print("refused\t%d\t%d", pid, error);
            channel_end_line();
        }
    }
    take_all(processes, count, patience);
    for (size_t i = 0; i < earlier_count; i++)
        process_deinit(&earlier[i]);
    free(earlier);
    earlier = processes;
    earlier_count = count;
}

/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Samples the stacks of one launch's ranks on this node, and writes them into their tables.
 *
 * The saver starts it, passes the ranks' requests on over standard input, and ends it by closing
 * that. It is a process apart so that a file which crashes or stalls libdw costs no save.
 */
#include "calls.h"
#include "confine.h"
#include "failures.h"
#include "helper.h"
#include "mpitrace_saver.h"
#include "outside.h"
#include "pace.h"
#include "pause.h"
#include "standstill.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>

/* Ticks are few while they only have to empty the buffers. */
#define BUSY_TICK (10 * MILLISECOND)
#define IDLE_TICK (48 * MILLISECOND)
#define STEP_SECONDS 60

static struct rank *ranks;
static int64_t next_tick, next_check;

static void collect(struct rank *rank)
{
    calls_collect(rank);
    outside_collect(rank);
    standstill_collect(rank);
}

/* Returns whether the tick was a sample of some thread. */
static bool tick_rank(struct rank *rank, int64_t ns)
{
    bool has_sampled = false;
    rank_read_threads(rank);
    EACH_THREAD (rank, thread) {
        if (thread->record >= 0 && !thread->depth) {
            has_sampled |= outside_tick(rank, thread, ns);
        } else if (thread->record >= 0 && calls_need_reading(rank)) {
            calls_read_in_flight(rank, thread, ns);
            has_sampled = true;
        }
    }
    return has_sampled;
}

static void tick(void)
{
    static int64_t ticked_at, sampled_at;
    int64_t at = now();
    /* After a suspension, a tick must not stand for all that time. */
    int64_t longest = 4 * IDLE_TICK << pace_slowdown;
    int64_t ns = at - ticked_at < longest ? at - ticked_at : longest;
    /* These come first: while we unwind we may hold a rank up, and the others then wait in MPI. */
    for (struct rank *rank = ranks; rank; rank = rank->next)
        if (tick_rank(rank, ticked_at ? ns : 0))
            sampled_at = at;
    size_t threads = 0;
    for (struct rank *rank = ranks; rank; rank = rank->next) {
        collect(rank);
        threads += outside_fit_clocks(rank);
        if (rank->samples->slowdown != pace_slowdown)
            rank->samples->slowdown = pace_slowdown;
    }
    pace_update(threads);
    ticked_at = at;
    next_tick =
        at + pace_interval(at - sampled_at < SECOND << pace_slowdown ? BUSY_TICK : IDLE_TICK);
}

/* Ranks that the budget leaves out come first in the next round, since their looks are still due.
 */
static void look_within_budget(void)
{
    static int64_t credit, credited_at;
    const int64_t most = 100 * MILLISECOND;
    credit += (now() - credited_at) / PACE_BUDGET;
    credit = credit > most || !credited_at ? most : credit;
    credited_at = now();
    while (credit > 0) {
        struct rank *due = NULL;
        for (struct rank *rank = ranks; rank; rank = rank->next)
            if (rank->still_since && rank->next_look <= credited_at &&
                (!due || rank->next_look < due->next_look))
                due = rank;
        if (!due)
            return;
        int64_t before = (int64_t)read_clock(CLOCK_PROCESS_CPUTIME_ID);
        standstill_look(due);
        int64_t cost = (int64_t)read_clock(CLOCK_PROCESS_CPUTIME_ID) - before;
        credit -= cost;
        pace_excuse(cost);
    }
}

static void check(void)
{
    for (struct rank **link = &ranks; *link;) {
        struct rank *rank = *link;
        if (kill(rank->process.pid, 0) != 0 ||
            (rank->still_since && !process_is_alive(&rank->process))) {
            collect(rank);
            *link = rank->next;
            rank_close(rank);
            continue;
        }
        rank_read_threads(rank);
        standstill_collect(rank);
        standstill_check(rank);
        if (now() >= rank->next_note)
            rank_note_sampling(rank);
        link = &rank->next;
    }
    look_within_budget();
    next_check = now() + (STANDSTILL_CHECK_INTERVAL << (pace_slowdown > 3));
}

/* A request's `table_id` holds the PID here. Returns false once the saver has gone. */
static bool serve(void)
{
    struct mpitrace_request request;
    int files[MPITRACE_JOINING_FILES];
    int count = mpitrace_receive(STDIN_FILENO, &request, files);
    if (count == MPITRACE_JOINING_FILES) {
        struct rank *rank = rank_open((pid_t)request.table_id, files[0], files[1], files[2]);
        if (rank) {
            rank->next = ranks;
            ranks = rank;
            rank_note_sampling(rank);
        }
        return true;
    }
    for (struct rank *rank = ranks; rank; rank = rank->next) {
        if (count < 0 || (uint64_t)rank->process.pid == request.table_id) {
            if (count > 0)
                failures_collect(rank);
            collect(rank);
            rank_note_sampling(rank);
        }
    }
    /* Closing the rank's connection lets it go on. */
    for (int i = 0; i < count; i++)
        close(files[i]);
    return count >= 0;
}

static void prepare(void)
{
    close_all_but(STDIN_FILENO, STDIN_FILENO);
    /* A library's complaint must not land in a table. */
    if (open("/dev/null", O_WRONLY) != STDOUT_FILENO || dup(STDOUT_FILENO) != STDERR_FILENO)
        exit(1);
    confine_init();
    /* A scheduler sends its warnings to every process of the job. */
    const int ignored[] = {SIGHUP, SIGQUIT, SIGPIPE, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ};
    for (size_t i = 0; i < sizeof ignored / sizeof *ignored; i++)
        (void)signal(ignored[i], SIG_IGN);
    prefer_low_latency();
    srand48(now());
}

int main(void)
{
    prepare();
    struct pollfd events[] = {{.fd = STDIN_FILENO, .events = POLLIN},
                              {.fd = ring_bell(), .events = POLLIN}};
    for (;;) {
        int64_t wait = (next_tick < next_check ? next_tick : next_check) - now();
        wait = wait > 0 ? wait : 0;
        confine_time(0);
        ppoll(events, 2, &(struct timespec){wait / SECOND, wait % SECOND}, NULL);
        confine_time(STEP_SECONDS);
        if (events[1].revents) {
            ring_silence_bell();
            for (struct rank *rank = ranks; rank; rank = rank->next)
                outside_collect(rank);
        }
        if (events[0].revents && !serve())
            return 0;
        if (now() >= next_tick)
            tick();
        if (now() >= next_check)
            check();
    }
}

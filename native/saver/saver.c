/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Saves the tables of one launch's ranks on this node, so that they outlast a SIGKILL to the job:
 * mpitrace-saver LISTENER_FD FOLDER JOB FILE_NAME
 *
 * The first rank starts it with every signal blocked, and it ends with the last. Being a process of
 * its own, it takes the waits for the disk, and saves ranks that are hung or outside MPI too.
 */
#include "copy.h"
#include "hang_watch.h"
#include "helper.h"
#include "mpitrace_saver.h"
#include "node_file.h"
#include "outcome.h"
#include "sampler_link.h"
#include "surroundings_link.h"

#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

#define SECOND 1000000000ULL
/* At most 5 s or a tenth of the run may be lost, and writing takes some of that. */
#define SHORTEST_INTERVAL (4 * SECOND)
#define INTERVALS_IN_A_RUN 12
#define LONGEST_INTERVAL (600 * SECOND)
/* A launcher kills the other ranks soon after the first, and one save can cover them all. */
#define DELAY_AFTER_A_DEATH (SECOND / 4)
#define HEARTBEAT_MS 250
#define MOST_FINALIZED_RANKS 512

struct rank {
    int file;
    pid_t pid;
    int process; /* a pidfd, or -1 */
    struct mpitrace_table header;
    bool is_running;
    /* Whether it has ended in a way that leaves nothing to save. */
    bool needs_no_saving;
};

static struct rank *ranks;
static size_t rank_count;
static size_t running;
static struct node_file node_file;
static int events;
static uint64_t started_at;
static uint64_t next_save;

static void watch(int file)
{
    epoll_ctl(events, EPOLL_CTL_ADD, file, &(struct epoll_event){.events = EPOLLIN});
}

static void save_within(uint64_t ns)
{
    uint64_t due = read_clock(CLOCK_MONOTONIC) + ns;
    next_save = due < next_save ? due : next_save;
}

static void end_rank(struct rank *rank, bool is_in_folder)
{
    rank->is_running = false;
    running--;
    hang_watch_remove(rank->file);
    surroundings_leave(rank->file);
    close(rank->process);
    /* A job that was given no folder keeps a profile only if it does not end well. */
    rank->needs_no_saving = is_in_folder || (!node_file.folder[0] && has_finalized(rank->file));
    if (!rank->needs_no_saving)
        save_within(DELAY_AFTER_A_DEATH);
}

/*
 * Ends the ranks whose lock is free, and stamps the others' tables with the time. The last stamp
 * tells how long a killed rank's last call had run.
 */
static void check_ranks(void)
{
    for (struct rank *rank = ranks; rank < ranks + rank_count; rank++) {
        if (!rank->is_running)
            continue;
        struct mpitrace_table_moment now = {table_timestamp(&rank->header),
                                            read_clock(CLOCK_REALTIME)};
        if (flock(rank->file, LOCK_SH | LOCK_NB) == 0) {
            outcome_await(rank->pid);
            end_rank(rank, false);
            continue;
        }
        ssize_t written =
            pwrite(rank->file, &now, sizeof now, offsetof(struct mpitrace_table, saved));
        (void)written;
    }
}

/* A farm of short tasks can keep one saver busy for days, and each table takes memory. */
static void forget_finalized_ranks(void)
{
    size_t kept = 0;
    size_t ended = rank_count - running;
    for (size_t i = 0; i < rank_count; i++) {
        if (ranks[i].needs_no_saving && ended > MOST_FINALIZED_RANKS) {
            close(ranks[i].file);
            ended--;
        } else {
            ranks[kept++] = ranks[i];
        }
    }
    rank_count = kept;
}

static void add_rank(int file, pid_t pid)
{
    if (rank_count - running > MOST_FINALIZED_RANKS)
        forget_finalized_ranks();
    struct rank rank = {.file = file, .pid = pid, .is_running = true};
    struct rank *grown = NULL;
    if (pread(file, &rank.header, sizeof rank.header, 0) != sizeof rank.header ||
        !(grown = realloc(ranks, (rank_count + 1) * sizeof *ranks))) {
        close(file);
        return;
    }
    /* Before Linux 5.3 this fails, and the next heartbeat notices the rank's end. */
    rank.process = (int)syscall(SYS_pidfd_open, pid, 0);
    epoll_ctl(events, EPOLL_CTL_ADD, rank.process,
              &(struct epoll_event){.events = EPOLLIN | EPOLLONESHOT});
    outcome_watch(file, pid);
    ranks = grown;
    ranks[rank_count++] = rank;
    running++;
    hang_watch_add(file, pid);
    surroundings_join(pid, file);
}

static void serve(int connection)
{
    struct mpitrace_request request;
    struct ucred peer;
    int files[MPITRACE_JOINING_FILES];
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 1},
               sizeof(struct timeval));
    int count = mpitrace_is_own_peer(connection, &peer)
                    ? mpitrace_receive(connection, &request, files)
                    : -1;
    if (count < 0)
        return;
    if (request.kind == MPITRACE_FLUSHES) {
        surroundings_flush(peer.pid);
        sampler_flush(peer.pid, connection);
    }
    if (count == MPITRACE_JOINING_FILES)
        sampler_join(peer.pid, files);
    for (int i = 1; i < count; i++)
        close(files[i]);
    if (count)
        add_rank(files[0], peer.pid);
    for (struct rank *rank = ranks; rank < ranks + rank_count; rank++)
        if (request.kind != MPITRACE_JOINS && rank->is_running &&
            rank->header.id == request.table_id)
            end_rank(rank, request.kind == MPITRACE_EXITS_SAVED);
}

/* The connection of the last rank to exit is left open, so that it waits for the last save. */
static void serve_all(int listener)
{
    for (int connection; (connection = accept(listener, NULL, NULL)) >= 0;) {
        serve(connection);
        if (running)
            close(connection);
    }
}

static bool write_ranks(FILE *stream)
{
    bool is_whole = true;
    for (const struct rank *rank = ranks; rank < ranks + rank_count && is_whole; rank++) {
        struct table_head *copy = copy_table(rank->file);
        is_whole = !copy || write_copy(copy, rank->is_running, stream);
        free(copy);
    }
    /*
     * A periodic save is synced, in case the node goes down. The last is not: the job waits for it.
     */
    return is_whole && ftell(stream) > 0 && fflush(stream) == 0 &&
           (!running || fdatasync(fileno(stream)) == 0);
}

/*
 * Sets the time of the next save. Nodes start together, so each shortens its intervals at random,
 * to spread their writes.
 */
static void schedule(uint64_t now)
{
    uint64_t interval = (now - started_at) / INTERVALS_IN_A_RUN;
    interval = interval < SHORTEST_INTERVAL ? SHORTEST_INTERVAL : interval;
    interval = interval > LONGEST_INTERVAL ? LONGEST_INTERVAL : interval;
    double most_cut = now == started_at ? 0.75 : 0.2;
    next_save = now + (uint64_t)((double)interval * (1 - most_cut * drand48()));
}

/* A scheduler sends SIGTERM a little before SIGKILL. */
static int watch_for_sigterm(void)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGTERM);
    int signals = signalfd(-1, &wanted, SFD_NONBLOCK);
    watch(signals);
    return signals;
}

static void follow(int listener)
{
    int signals = watch_for_sigterm();
    watch(listener);
    for (;;) {
        serve_all(listener);
        check_ranks();
        if (!running) {
            /* A rank that comes from now on starts another saver, and none is left in the queue. */
            shutdown(listener, SHUT_RD);
            serve_all(listener);
            close(listener);
            listener = -1;
        }
        if (!running)
            return;
        struct signalfd_siginfo signal;
        if (read(signals, &signal, sizeof signal) > 0) {
            outcome_note_stop();
            save_within(0);
        }
        if (hang_watch_step())
            save_within(0);
        uint64_t next_reading = surroundings_tick();
        uint64_t now = read_clock(CLOCK_MONOTONIC);
        if (now >= next_save) {
            schedule(now);
            node_file_replace(&node_file, write_ranks);
            hang_watch_excuse();
            continue;
        }
        uint64_t next = next_reading < next_save ? next_reading : next_save;
        uint64_t ms = (next > now ? next - now : 0) / (SECOND / 1000) + 1;
        epoll_wait(events, &(struct epoll_event){0}, 1, ms < HEARTBEAT_MS ? (int)ms : HEARTBEAT_MS);
    }
}

static bool is_file_needed(void)
{
    for (size_t i = 0; i < rank_count; i++)
        if (!ranks[i].needs_no_saving)
            return true;
    return false;
}

int main(int argc, char **argv)
{
    if (argc != 5) {
        fputs("This program is a part of mpitrace's recorder, which starts it.\n", stderr);
        return 2;
    }
    int listener = (int)strtol(argv[1], NULL, 10);
    close_all_but(listener, listener);
    use_any_core();
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    node_file = (struct node_file){.folder = argv[2], .job = argv[3], .name = argv[4]};
    sampler_find_beside(argv[0]);
    hang_watch_init(argv[0], &node_file);
    events = epoll_create1(0);
    if (events < 0)
        return 1;

    started_at = read_clock(CLOCK_MONOTONIC);
    srand48((long)started_at);
    schedule(started_at);
    follow(listener);
    hang_watch_deinit();
    if (is_file_needed())
        node_file_replace(&node_file, write_ranks);
    else
        node_file_remove(&node_file);
    outcome_deinit();
    return 0;
}

/* SPDX-License-Identifier: Apache-2.0 */
#include "hang_watch.h"

#include "copy.h"
#include "helper.h"
#include "inspector.h"
#include "news.h"
#include "process_state.h"
#include "saved_jobs.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MILLISECOND 1000000ULL
#define SECOND (1000 * MILLISECOND)
#define CHECK_INTERVAL SECOND
/*
 * Steps are a heartbeat apart, so after such a gap the saver has been suspended with its job. The
 * gap does not count, and if it is no small part of the timeout, that starts again.
 */
#define SUSPENSION SECOND
/*
 * An inspection costs a second or two of CPU time. The first comes after this long, and each
 * further one only once the ranks have stood still so many times as long as at the one before.
 */
#define FIRST_LOOK (4 * SECOND)
#define LOOK_FACTOR 4
/* While every rank computes, that time would be taken from one of them. */
#define FIRST_LOOK_AT_WORK (60 * SECOND)
#define LATEST_FIRST_LOOK (300 * SECOND)
#define LONGEST_LOOK (60 * SECOND)

static struct node_file *node_file;
static struct watched *ranks;
static uint64_t stepped_at, next_check, next_news;

/* The time since the last check in which the saver was awake. */
static uint64_t awake;
/* How long no rank has made progress, and how much of that has passed since one was last held. */
static uint64_t still, still_and_free;
static uint64_t look_after = FIRST_LOOK;
static uint64_t longest_before;

static uint64_t look_began_at; /* 0 unless an inspection is under way */
static uint64_t request;
static struct news news;
static bool has_evidence;
static bool has_lost_rank; /* one that ended without MPI_Finalize since the evidence was taken */

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t most(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

void hang_watch_init(const char *saver, struct node_file *file)
{
    inspector_find(saver);
    node_file = file;
    hang_watch_excuse();
}

void hang_watch_add(int table, pid_t pid)
{
    struct watched *rank = calloc(1, sizeof *rank);
    if (!rank)
        return;
    *rank = (struct watched){.next = ranks, .table = table, .pid = pid};
    ranks = rank;
    news.running_ranks++;
}

void hang_watch_remove(int table)
{
    for (struct watched **link = &ranks; *link; link = &(*link)->next) {
        struct watched *rank = *link;
        if (rank->table == table) {
            *link = rank->next;
            free(rank);
            news.running_ranks--;
            break;
        }
    }
    has_lost_rank |= has_evidence && !has_finalized(table);
    /* Its last calls may have come after the last check. */
    still_and_free = awake = 0;
}

static void remove_evidence(void)
{
    char path[NODE_PATH_BYTES];
    if (has_evidence && node_file_beside(node_file, path, "", EVIDENCE_SUFFIX))
        unlink(path);
    has_evidence = has_lost_rank = false;
}

/* A pause that the job has come out of is no reason to look again at the next one like it. */
static void end_standstill(void)
{
    longest_before = most(still, longest_before);
    look_after = most(FIRST_LOOK, least(2 * longest_before, LATEST_FIRST_LOOK));
    inspector_stop();
    remove_evidence();
    look_began_at = news.looks = news.answer = 0;
}

static bool is_any_held(void)
{
    for (const struct watched *rank = ranks; rank; rank = rank->next)
        if (is_held(rank->pid))
            return true;
    return false;
}

static void check(void)
{
    uint64_t shortest = still + awake;
    for (struct watched *rank = ranks; rank && shortest > awake / 2; rank = rank->next)
        shortest = least(shortest, time_without_progress(rank));
    /* One rank that has just made progress answers for all, but is no measure of the others. */
    shortest = shortest > awake / 2 ? shortest : 0;
    if (shortest < still)
        end_standstill();
    still = shortest;
    bool is_free = still && news_interval() && !is_any_held();
    still_and_free = is_free ? least(still, still_and_free + awake) : 0;
    awake = 0;
}

static bool is_look_due(void)
{
    /* This setting asks for no stacks. */
    const char *paths = getenv("MPITRACE_PATHS");
    if (still < look_after || (paths && strcmp(paths, "0") == 0))
        return false;
    for (struct watched *rank = ranks; rank; rank = rank->next)
        if (waits_in_mpi(rank) || !is_runnable(rank->pid))
            return true;
    return still >= FIRST_LOOK_AT_WORK;
}

static void begin_look(uint64_t now)
{
    char path[NODE_PATH_BYTES];
    if (node_file_beside(node_file, path, "", EVIDENCE_SUFFIX))
        inspector_start(ranks, path);
    has_evidence = true;
    look_began_at = now;
    look_after = most(LOOK_FACTOR * still, look_after);
}

/* Returns whether there is a new request. */
static bool exchange_news(uint64_t now)
{
    news.still_ms = still_and_free / MILLISECOND;
    news_write(node_file, news);
    next_news = now + news_interval();
    request = still_and_free ? news_read_request(node_file) : 0;
    return request && request != news.answer;
}

bool hang_watch_step(void)
{
    uint64_t now = read_clock(CLOCK_MONOTONIC);
    if (now - stepped_at < SUSPENSION)
        awake += now - stepped_at;
    else if (now - stepped_at >= news_interval())
        still_and_free = awake = 0;
    stepped_at = now;
    bool is_news_due = news_interval() && now >= next_news;
    if (now < next_check && !is_news_due && !look_began_at)
        return false;
    if (now >= next_check || is_news_due) {
        check();
        next_check = now + CHECK_INTERVAL;
    }
    bool is_asked = is_news_due && exchange_news(now);
    hang_watch_excuse();
    if (!look_began_at) {
        if (!is_asked && !is_look_due())
            return false;
        begin_look(now);
        return true;
    }
    if (inspector_is_running() && now - look_began_at < LONGEST_LOOK)
        return false;
    inspector_stop();
    look_began_at = next_news = 0;
    news.looks++;
    news.answer = request;
    return true;
}

void hang_watch_excuse(void)
{
    stepped_at = read_clock(CLOCK_MONOTONIC);
}

void hang_watch_deinit(void)
{
    inspector_stop();
    if (!has_lost_rank)
        remove_evidence();
    if (news_interval())
        news_remove(node_file);
}

/* SPDX-License-Identifier: Apache-2.0 */
#include "progress.h"

#include "copy.h"
#include "helper.h"

#include <string.h>

enum role { ROLE_UNKNOWN, ROLE_PROGRESS, ROLE_POLL, ROLE_ABORT, ROLE_FINALIZE };

static enum role role_of(struct watched *rank, const struct table_head *head, uint32_t function)
{
    struct mpitrace_section functions = find_section(head, MPITRACE_SECTION_FUNCTIONS);
    struct mpitrace_table_function read;
    if (function >= functions.count || function >= MPITRACE_MAX_FUNCTIONS)
        return ROLE_UNKNOWN;
    uint8_t *role = &rank->function_roles[function];
    if (!*role && read_elements(rank->table, functions, function, 1, &read, sizeof read)) {
        const char *name = (const char *)read.name;
        read.name[sizeof read.name - 1] = '\0';
        *role = is_poll_name(name) ? ROLE_POLL : ROLE_PROGRESS;
        /* Some programs call it when the scheduler's SIGTERM comes. */
        if (strcmp(name, "MPI_Abort") == 0)
            *role = ROLE_ABORT;
        if (strcmp(name, "MPI_Finalize") == 0 || strcmp(name, "MPI_Session_finalize") == 0)
            *role = ROLE_FINALIZE;
    }
    return *role;
}

uint64_t time_without_progress(struct watched *rank)
{
    struct mpitrace_site batch[64];
    const uint64_t room = sizeof batch / sizeof *batch;
    struct table_head head;
    if (!read_head(rank->table, &head) || head.header.dropped_calls ||
        head.header.flags & (MPITRACE_TABLE_CHOSEN | MPITRACE_TABLE_UNHOOKED))
        return 0;
    struct mpitrace_section sites = find_section(&head, MPITRACE_SECTION_SITES);
    uint64_t latest = head.header.started.timestamp;
    bool has_called_finalize = false;
    for (uint64_t first = 0; first < sites.count && first < MPITRACE_MAX_SITES; first += room) {
        uint64_t count = sites.count - first < room ? sites.count - first : room;
        if (!read_elements(rank->table, sites, first, count, batch, sizeof *batch))
            return 0;
        for (const struct mpitrace_site *site = batch; site < batch + count; site++) {
            enum role role = role_of(rank, &head, site->function);
            has_called_finalize |= role == ROLE_FINALIZE;
            if (role != ROLE_POLL && role != ROLE_ABORT && site->last_seen > latest)
                latest = site->last_seen;
        }
    }
    uint64_t now = table_timestamp(&head.header);
    if (latest >= now || (has_called_finalize && has_finalized(rank->table)))
        return 0;
    double ns = (double)(now - latest) * (double)head.header.tick_ns_q32 / 0x1p32;
    return ns < 0x1p62 ? (uint64_t)ns : 0;
}

bool waits_in_mpi(struct watched *rank)
{
    struct table_head head;
    if (!read_head(rank->table, &head))
        return false;
    struct mpitrace_section threads = find_section(&head, MPITRACE_SECTION_THREADS);
    for (uint64_t i = 0; i < threads.count && i < MPITRACE_MAX_THREADS; i++) {
        struct mpitrace_thread thread;
        if (read_elements(rank->table, threads, i, 1, &thread, sizeof thread) &&
            (thread.depth || role_of(rank, &head, thread.frames[0].function) == ROLE_POLL))
            return true;
    }
    return false;
}

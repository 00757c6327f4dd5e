/* SPDX-License-Identifier: Apache-2.0 */
#include "surroundings_link.h"

#include "helper.h"
#include "sections.h"
#include "surroundings.h"

#include <stdlib.h>
#include <unistd.h>

struct member {
    struct member *next;
    pid_t pid;
    int table;
    off_t record_offset, count_offset;
    struct watched_rank *watched;
};

static struct node *node;
static struct member *members;

static int64_t now(void)
{
    return (int64_t)read_clock(CLOCK_MONOTONIC);
}

/* If /dev/shm is full, the section stays empty. */
static bool store(const struct member *member)
{
    const struct mpitrace_surroundings *record = surroundings_of(member->watched);
    return pwrite(member->table, record, sizeof *record, member->record_offset) == sizeof *record &&
           pwrite(member->table, &(uint64_t){1}, sizeof(uint64_t), member->count_offset) > 0;
}

/* In a PID namespace that has kept the outer /proc, our PIDs name other processes there. */
static bool has_own_proc(void)
{
    char pid[16] = "";
    return readlink("/proc/self", pid, sizeof pid - 1) > 0 && strtol(pid, NULL, 10) == getpid();
}

void surroundings_join(pid_t pid, int table)
{
    struct table_head head;
    if (!has_own_proc() || !read_head(table, &head) || (!node && !(node = surroundings_open("/"))))
        return;
    for (const struct mpitrace_section *section = head.directory;
         section < head.directory + MPITRACE_MAX_SECTIONS; section++) {
        if (section->kind != MPITRACE_SECTION_SURROUNDINGS ||
            section->element_size != sizeof(struct mpitrace_surroundings))
            continue;
        struct member *member = malloc(sizeof *member);
        struct watched_rank *watched = member ? surroundings_add(node, pid, 0, now()) : NULL;
        if (!watched) {
            free(member);
            return;
        }
        off_t count_offset = (const char *)&section->count - (const char *)&head;
        *member =
            (struct member){members, pid, table, (off_t)section->offset, count_offset, watched};
        members = member;
        store(member);
        return;
    }
}

void surroundings_leave(int table)
{
    struct member **link = &members;
    while (*link && (*link)->table != table)
        link = &(*link)->next;
    struct member *member = *link;
    if (!member)
        return;
    *link = member->next;
    surroundings_remove(node, member->watched);
    free(member);
}

void surroundings_flush(pid_t pid)
{
    for (const struct member *member = members; member; member = member->next) {
        if (member->pid == pid) {
            surroundings_update_rank(node, member->watched, now());
            store(member);
        }
    }
}

uint64_t surroundings_tick(void)
{
    if (!members)
        return UINT64_MAX;
    if (surroundings_update(node, now(), false))
        for (const struct member *member = members; member; member = member->next)
            store(member);
    return (uint64_t)surroundings_due(node);
}

/* SPDX-License-Identifier: Apache-2.0 */
#include "helper.h"

#include "arch.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void close_all_but(int first, int second)
{
    DIR *listing = opendir("/proc/self/fd");
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        int file = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] != '.' && file != first && file != second && file != dirfd(listing))
            close(file);
    }
    closedir(listing);
}

void use_any_core(void)
{
    cpu_set_t cores;
    memset(&cores, 0xff, sizeof cores);
    sched_setaffinity(0, sizeof cores, &cores);
}

void read_process_file(pid_t pid, const char *name, char *text, size_t room)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, text, room - 1);
    text[length > 0 ? length : 0] = '\0';
    if (file >= 0)
        close(file);
}

uint64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t table_timestamp(const struct mpitrace_table *table)
{
    return table->flags & MPITRACE_TABLE_COUNTER_CLOCK ? arch_counter()
                                                       : read_clock(CLOCK_MONOTONIC);
}

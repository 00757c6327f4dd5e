/* SPDX-License-Identifier: Apache-2.0 */
#include "cpus.h"

#include <stdio.h>
#include <string.h>

#define DIGITS "0123456789"

cpu_set_t parse_cpus(const char *list)
{
    cpu_set_t cpus = {0};
    for (list = word(list, 0);; list++) {
        int64_t first = number(list, 1);
        list += strspn(list, DIGITS);
        int64_t last = *list == '-' ? number(++list, 1) : first;
        list += strspn(list, DIGITS);
        if (first < 0 || last >= CPU_SETSIZE)
            return (cpu_set_t){0};
        for (; first <= last; first++)
            CPU_SET(first, &cpus);
        if (*list != ',')
            return cpus;
    }
}

void format_cpus(const cpu_set_t *cpus, char *list, size_t size)
{
    size_t used = 0;
    memset(list, 0, size);
    for (int cpu = 0; cpu < CPU_SETSIZE && used < size; cpu++) {
        if (!CPU_ISSET(cpu, cpus))
            continue;
        if (!cpu || !CPU_ISSET(cpu - 1, cpus))
            used += (size_t)snprintf(list + used, size - used, "%s%d", used ? "," : "", cpu);
        else if (!CPU_ISSET(cpu + 1, cpus))
            used += (size_t)snprintf(list + used, size - used, "-%d", cpu);
    }
    if (used >= size)
        memset(list, 0, size);
}

void read_idle_times(int root, struct idle_times *times)
{
    CPU_ZERO(&times->online);
    /* The first line, which has no number, is the sum of the others. */
    for (const char *line = read_text(root, "proc/stat"); (line = strstr(line, "\ncpu"));) {
        line += strlen("\ncpu");
        int64_t cpu = number(line, 1);
        int64_t idle = number(word(line, 4), tick_ns());
        int64_t io_wait = number(word(line, 5), tick_ns());
        if (cpu >= 0 && cpu < CPU_SETSIZE && idle >= 0 && io_wait >= 0) {
            CPU_SET(cpu, &times->online);
            times->ns[cpu] = idle + io_wait;
        }
    }
}

int64_t idle_time_of(const struct idle_times *times, const cpu_set_t *cpus)
{
    int64_t sum = 0;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, cpus) && CPU_ISSET(cpu, &times->online) &&
            __builtin_add_overflow(sum, times->ns[cpu], &sum))
            return UNKNOWN;
    return CPU_COUNT(&times->online) ? sum : UNKNOWN;
}

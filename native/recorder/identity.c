/* SPDX-License-Identifier: Apache-2.0 */
#include "identity.h"

#include "system.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum { STAT_STATE = 3, STAT_PARENT = 4, STAT_START_TIME = 22 };

static const char *const launcher_variables[] = {
#include "launcher_variables.def"
};

static char text[4096];

static size_t read_proc(uint64_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%llu/%s", (unsigned long long)pid, name);
    return mpitrace_read_file(path, text, sizeof text);
}

static uint64_t stat_field(uint64_t pid, int number)
{
    read_proc(pid, "stat");
    const char *field = strrchr(text, ')');
    for (int next = STAT_STATE; field && next <= number; next++)
        field = strchr(field + 1, ' ');
    return field ? strtoull(field, NULL, 10) : 0;
}

static void copy_control_port(char *port, size_t size)
{
    for (uint64_t pid = getppid(); pid; pid = stat_field(pid, STAT_PARENT)) {
        const char *end = text + read_proc(pid, "cmdline");
        for (const char *word = text; word < end;) {
            const char *next = word + strlen(word) + 1;
            if (next < end && strcmp(word, "--control-port") == 0) {
                memcpy(port, next, strnlen(next, size - 1));
                return;
            }
            word = next;
        }
    }
}

static void copy_variables(char *list, size_t size)
{
    for (size_t i = 0; i < sizeof launcher_variables / sizeof *launcher_variables; i++) {
        const char *value = getenv(launcher_variables[i]);
        if (!value)
            continue;
        size_t used = snprintf(list, size, "%s=%.255s", launcher_variables[i], value) + 1;
        if (used >= size)
            return;
        list += used;
        size -= used;
    }
}

bool mpitrace_is_launcher_variable(const char *entry)
{
    size_t length = strcspn(entry, "=");
    for (size_t i = 0; i < sizeof launcher_variables / sizeof *launcher_variables; i++)
        if (strncmp(entry, launcher_variables[i], length) == 0 && !launcher_variables[i][length])
            return true;
    return false;
}

void mpitrace_describe_process(struct mpitrace_table *table)
{
    table->pid = getpid();
    table->uid = getuid();
    table->start_ticks = stat_field(table->pid, STAT_START_TIME);
    gethostname((char *)table->host, sizeof table->host - 1);
    snprintf((char *)table->command, sizeof table->command, "%.128s",
             program_invocation_short_name);
    copy_variables((char *)table->environment, sizeof table->environment);
    if (getenv("PMI_RANK") || getenv("PMI_ID"))
        copy_control_port((char *)table->control_port, sizeof table->control_port);
}

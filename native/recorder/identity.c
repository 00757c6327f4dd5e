/* SPDX-License-Identifier: Apache-2.0 */
#include "identity.h"

#include "launcher_variables.h"
#include "system.h"
#include "table.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum { STAT_STATE = 3, STAT_PARENT = 4, STAT_START_TIME = 22 };

static const char *const launcher_variables[] = {LAUNCHER_VARIABLES};

static const char *const invocation_variables[] = {
#include "speed_variables.def"
    /* For finding the files of an image. A profile does not keep these. */
    "APPTAINER_CONTAINER",
    "APPTAINER_BIND",
    "SINGULARITY_CONTAINER",
    "SINGULARITY_BIND",
};

/* More bytes than the characters that a profile keeps of a value. */
#define VALUE_BYTES 404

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

struct pieces {
    struct mpitrace_text next;
    size_t used;
    bool is_full;
};

static void add_text(struct pieces *pieces, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length && !pieces->is_full; i++) {
        pieces->next.bytes[pieces->used++ % sizeof pieces->next] = bytes[i];
        if (pieces->used % sizeof pieces->next == 0)
            pieces->is_full = !mpitrace_append(INVOCATION, &pieces->next);
    }
}

void mpitrace_describe_invocation(void)
{
    static const char zeros[sizeof(struct mpitrace_text)];
    struct pieces pieces = {0};
    for (size_t i = 0; i < sizeof invocation_variables / sizeof *invocation_variables; i++) {
        const char *value = getenv(invocation_variables[i]);
        if (!value)
            continue;
        add_text(&pieces, invocation_variables[i], strlen(invocation_variables[i]));
        add_text(&pieces, "=", 1);
        add_text(&pieces, value, strnlen(value, VALUE_BYTES));
        add_text(&pieces, zeros, 1);
    }
    add_text(&pieces, zeros, 1);
    add_text(&pieces, text, read_proc(getpid(), "cmdline"));
    add_text(&pieces, zeros, sizeof zeros - 1);
}

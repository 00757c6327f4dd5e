/* SPDX-License-Identifier: Apache-2.0 */
#include "text.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Enough for the lines of a thousand CPUs in /proc/stat, or for as many mounts. */
#define LONGEST_TEXT (256 << 10)
/* 36 years in nanoseconds, or an exbibyte. A few such can be added without overflow. */
#define LARGEST_NUMBER (1LL << 60)

static int open_path(int root, int flags, const char *format, va_list arguments)
{
    char path[PATH_MAX];
    if ((size_t)vsnprintf(path, sizeof path, format, arguments) >= sizeof path)
        return -1;
    return openat(root, path, flags | O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static pthread_key_t buffer_key;

__attribute__((constructor)) static void create_buffer_key(void)
{
    pthread_key_create(&buffer_key, free);
}

char *read_text(int root, const char *format, ...)
{
    /* Not a thread-local array, which each of the saver's threads would have to clear. */
    static char nothing[1];
    char *text = pthread_getspecific(buffer_key);
    if (!text && !(text = malloc(LONGEST_TEXT)))
        return nothing;
    pthread_setspecific(buffer_key, text);
    va_list arguments;
    va_start(arguments, format);
    int file = open_path(root, 0, format, arguments);
    va_end(arguments);
    size_t length = 0;
    if (file >= 0) {
        for (ssize_t got; (got = read(file, text + length, LONGEST_TEXT - 1 - length)) > 0;)
            length += (size_t)got;
        close(file);
    }
    text[length] = 0;
    return text;
}

DIR *open_folder(int root, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int file = open_path(root, O_DIRECTORY, format, arguments);
    va_end(arguments);
    DIR *folder = file < 0 ? NULL : fdopendir(file);
    if (file >= 0 && !folder)
        close(file);
    return folder;
}

int next_numbered(DIR *folder)
{
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        int64_t name = number(entry->d_name, 1);
        if (name >= 0 && name <= INT_MAX)
            return (int)name;
    }
    return UNKNOWN;
}

void close_folder(DIR *folder)
{
    if (folder)
        closedir(folder);
}

const char *after_key(const char *text, const char *key)
{
    for (const char *at = text; (at = strstr(at, key)); at++)
        if (at == text || at[-1] == '\n')
            return at + strlen(key);
    return "";
}

int64_t number(const char *text, int64_t unit)
{
    int64_t value = UNKNOWN;
    for (text += strspn(text, " \t"); *text >= '0' && *text <= '9'; text++) {
        if (value >= LARGEST_NUMBER / 10 / unit)
            return UNKNOWN;
        value = (value < 0 ? 0 : 10 * value) + (*text - '0');
    }
    return value < 0 ? UNKNOWN : value * unit;
}

const char *word(const char *text, int index)
{
    for (text += strspn(text, " \t"); index > 0; index--) {
        text += strcspn(text, " \t\n");
        text += strspn(text, " \t");
    }
    return text;
}

int64_t tick_ns(void)
{
    return SECOND / sysconf(_SC_CLK_TCK);
}

bool parse_stat(const char *text, struct process_stat *stat)
{
    /* The name may itself hold brackets and blanks. */
    const char *name = strchr(text, '(');
    const char *end = strrchr(text, ')');
    if (!name || !end || end < name)
        return false;
    /* Numbered as in proc_pid_stat(5). */
    const char *fields[43];
    fields[3] = word(end + 1, 0);
    for (size_t i = 4; i < COUNT_OF(fields); i++)
        fields[i] = word(fields[i - 1], 1);
    *stat = (struct process_stat){
        .state = *fields[3],
        .parent = number(fields[4], 1),
        .minor_faults = number(fields[10], 1),
        .major_faults = number(fields[12], 1),
        .user = number(fields[14], tick_ns()),
        .kernel = number(fields[15], tick_ns()),
        .threads = number(fields[20], 1),
        .start = number(fields[22], tick_ns()),
        .processor = number(fields[39], 1),
        .io_wait = number(fields[42], tick_ns()),
    };
    (void)snprintf(stat->name, sizeof stat->name, "%.*s", (int)(end - name - 1), name + 1);
    return stat->user >= 0 && stat->kernel >= 0 && stat->start >= 0;
}

void advance(int64_t *total, int64_t *last, int64_t reading)
{
    if (reading < 0)
        return;
    if (*total < 0)
        *total = 0;
    else if (reading > *last && *last >= 0 && *total < LARGEST_NUMBER)
        *total += reading - *last;
    *last = reading;
}

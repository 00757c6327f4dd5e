/* SPDX-License-Identifier: Apache-2.0 */
#include "news.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

uint64_t news_interval(void)
{
    const char *setting = getenv("MPITRACE_NEWS_MS");
    return setting ? strtoull(setting, NULL, 10) * 1000000 : 0;
}

void news_write(const struct node_file *file, struct news news)
{
    static uint64_t serial;
    char draft[NODE_PATH_BYTES];
    char path[NODE_PATH_BYTES];
    if (!node_file_beside(file, draft, ".", ".draft") ||
        !node_file_beside(file, path, ".", ".news"))
        return;
    int descriptor = open(draft, O_WRONLY | O_CREAT | O_EXCL, 0600);
    FILE *stream = descriptor < 0 ? NULL : fdopen(descriptor, "w");
    if (stream)
        fprintf(stream, "%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", ++serial,
                news.still_ms, news.looks, news.answer, news.running_ranks);
    else
        close(descriptor);
    if (!stream || fclose(stream) != 0 || rename(draft, path) != 0)
        unlink(draft);
}

void news_remove(const struct node_file *file)
{
    char path[NODE_PATH_BYTES];
    if (node_file_beside(file, path, ".", ".news"))
        unlink(path);
}

uint64_t news_read_request(const struct node_file *file)
{
    char path[NODE_PATH_BYTES];
    char text[32] = "";
    if (!node_file_beside(file, path, ".", ""))
        return 0;
    /* In place of the table's id, which ends the name. */
    char *id = strrchr(path, '.');
    snprintf(id, sizeof path - (size_t)(id - path), ".request");
    int descriptor = open(path, O_RDONLY | O_NONBLOCK);
    if (descriptor < 0)
        return 0;
    ssize_t length = read(descriptor, text, sizeof text - 1);
    close(descriptor);
    return length > 0 ? strtoull(text, NULL, 10) : 0;
}

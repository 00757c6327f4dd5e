/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What savers and `mpitrace run --hang-timeout` tell each other through the profile folder. Each
 * file is one line of decimal numbers. None is a time of day, since nodes' clocks may differ.
 *
 * A saver's news is named like its node's file, as .NAME.news. It holds a serial number, and then
 * the members of `struct news` in their order.
 *
 * The request, .mpitrace.UID.RUN.request, holds a random number. News that has it as its answer was
 * written after it, whatever the file system has cached.
 */
#ifndef MPITRACE_SAVER_NEWS_H
#define MPITRACE_SAVER_NEWS_H

#include "node_file.h"

#include <stdint.h>

struct news {
    uint64_t still_ms; /* for which all its ranks were free to run, and made no progress */
    uint64_t looks;    /* how often evidence of this standstill has been saved */
    uint64_t answer;   /* the latest request for which evidence has been saved, or 0 */
    uint64_t running_ranks;
};

/* The nanoseconds from one news to the next, or 0 if none is wanted. */
uint64_t news_interval(void);

void news_write(const struct node_file *file, struct news news);
void news_remove(const struct node_file *file);

/* 0 if there is none. */
uint64_t news_read_request(const struct node_file *file);

#endif

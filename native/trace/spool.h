/* SPDX-License-Identifier: Apache-2.0 */
/* The files of one rank's spool, as mpitrace_trace.h describes them. Failures set errno. */
#ifndef MPITRACE_TRACE_SPOOL_H
#define MPITRACE_TRACE_SPOOL_H

#include "mpitrace_trace.h"

#include <stdbool.h>

bool spool_open(const char *folder, uint64_t id);

bool spool_write(const struct mpitrace_chunk *chunk, const void *data);

/* Whether there is room for more calls. The files are checked only once in each megabyte. */
bool spool_has_room(void);

/* Makes what is written visible on other nodes. If room was short, it is then checked again. */
void spool_publish(void);

/* Whether the reader wants no more, or has gone and taken the folder with it. */
bool spool_is_stopped(void);

void spool_close(void);

#endif

/* SPDX-License-Identifier: Apache-2.0 */
/* Runs the `mpitrace` command, which looks at ranks as `diagnose` does and saves what it sees. */
#ifndef MPITRACE_SAVER_INSPECTOR_H
#define MPITRACE_SAVER_INSPECTOR_H

#include "progress.h"

/* Finds the command from the saver's own path. A node that has only the recorder has none. */
void inspector_find(const char *saver);

void inspector_start(const struct watched *ranks, char *output);
bool inspector_is_running(void);
void inspector_stop(void);

#endif

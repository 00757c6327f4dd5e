/* SPDX-License-Identifier: Apache-2.0 */
/* What /proc tells of whether a rank can run. */
#ifndef MPITRACE_SAVER_PROCESS_STATE_H
#define MPITRACE_SAVER_PROCESS_STATE_H

#include <stdbool.h>
#include <sys/types.h>

/* Whether it is stopped, frozen or under a debugger, or its launcher is stopped. */
bool is_held(pid_t pid);

/* Whether its main thread runs or is ready to. */
bool is_runnable(pid_t pid);

#endif

/* SPDX-License-Identifier: Apache-2.0 */
#include "pace.h"

#include "helper.h"
#include "mpitrace_samples.h"
#include "process.h"

#include <stdlib.h>

enum { THREADS_AT_FULL_PACE = 4 };

#define WINDOW SECOND
/* A longer job gets as many samples at a slower pace. It halves at this age, and at twice it. */
#define YOUTH (30 * SECOND)
/* A short job needs a thousand samples too, however dear its stacks are to unwind. */
#define HEAD_START (12 * SECOND)
enum { HEAD_START_FACTOR = 4 };

unsigned pace_slowdown;

static int64_t excused;

void pace_excuse(int64_t ns)
{
    excused += ns;
}

void pace_update(size_t threads)
{
    static int64_t started_at, window_start, cpu_before;
    static bool was_over;
    int64_t at = now();
    if (!started_at)
        started_at = window_start = at;
    unsigned least = (at - started_at > YOUTH) + (at - started_at > 2 * YOUTH);
    while (threads > (size_t)THREADS_AT_FULL_PACE << least && least < MPITRACE_MOST_SLOWDOWN)
        least++;
    if (at - window_start >= WINDOW << pace_slowdown / 2) {
        int64_t cpu = (int64_t)read_clock(CLOCK_PROCESS_CPUTIME_ID) - excused;
        int64_t budget = (at - window_start) / PACE_BUDGET;
        if (at - started_at < HEAD_START)
            budget *= HEAD_START_FACTOR;
        /* Opening a library's unwind tables costs much, but only once. */
        bool is_over = cpu - cpu_before > budget;
        if (is_over && was_over && pace_slowdown < MPITRACE_MOST_SLOWDOWN)
            pace_slowdown++;
        else if (cpu - cpu_before < budget / 3 && pace_slowdown)
            pace_slowdown--;
        was_over = is_over;
        window_start = at;
        cpu_before = cpu;
    }
    if (pace_slowdown < least)
        pace_slowdown = least;
}

int64_t pace_interval(int64_t shortest)
{
    return (int64_t)((0.5 + drand48()) * (double)(shortest << pace_slowdown));
}

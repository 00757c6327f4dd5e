/* SPDX-License-Identifier: Apache-2.0 */
#include "clock.h"

#include "arch.h"
#include "system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* The two readings are each good to some 10 ns, so the rate is good to about 1 part in 25,000. */
#define CALIBRATION_NS 500000

struct mpitrace_clock mpitrace_clock;

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void mpitrace_read_monotonic(void *nanoseconds)
{
    *(uint64_t *)nanoseconds = read_clock(CLOCK_MONOTONIC);
}

struct reading {
    uint64_t counter;
    uint64_t ns;
};

/* Reads both clocks at one moment. Any try may be interrupted, so it keeps the quickest. */
static struct reading read_both(void)
{
    struct reading best = {0};
    uint64_t narrowest = UINT64_MAX;
    for (int i = 0; i < 16; i++) {
        uint64_t before = arch_counter();
        uint64_t ns = read_clock(CLOCK_MONOTONIC);
        uint64_t width = arch_counter() - before;
        if (width < narrowest) {
            narrowest = width;
            best = (struct reading){before + width / 2, ns};
        }
    }
    return best;
}

/* The kernel withdraws a counter that changes its rate or differs between processors. */
static bool counter_is_trusted(void)
{
    char sources[256];
    mpitrace_read_file("/sys/devices/system/clocksource/clocksource0/available_clocksource",
                       sources, sizeof sources);
    return strncmp(sources, ARCH_CLOCKSOURCE " ", sizeof ARCH_CLOCKSOURCE) == 0 ||
           strstr(sources, " " ARCH_CLOCKSOURCE " ");
}

/* The page from which the vDSO reads the time, or 0. */
static uintptr_t time_page(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return 0;
    uintptr_t page = 0;
    char line[256];
    while (!page && fgets(line, sizeof line, maps))
        if (strstr(line, " 00:00 0 ") && strstr(line, " [vvar]\n"))
            page = strtoull(line, NULL, 16);
    fclose(maps);
    return page && mpitrace_is_readable(page) ? page : 0;
}

/*
 * The nanoseconds of the coarse clock, which a load gives for far less than clock_gettime. Their
 * place differs between kernels, so they are found by their value.
 */
static const volatile uint64_t *find_kernel_tick(void)
{
    const volatile uint64_t *words = (const uint64_t *)time_page();
    for (int tries = 0; words && tries < 3; tries++) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME_COARSE, &now);
        for (size_t i = 1; i < PAGE_BYTES / sizeof *words; i++)
            if (words[i - 1] == (uint64_t)now.tv_sec && words[i] == (uint64_t)now.tv_nsec)
                return &words[i];
    }
    return NULL;
}

void mpitrace_clock_init(void)
{
    mpitrace_clock.tick_ns_q32 = 1ULL << 32;
    if (!counter_is_trusted())
        return;
    struct reading first = read_both();
    mpitrace_clock.kernel_tick = find_kernel_tick();
    struct reading last;
    do
        last = read_both();
    while (last.ns - first.ns < CALIBRATION_NS);
    mpitrace_clock.tick_ns_q32 =
        ((unsigned __int128)(last.ns - first.ns) << 32) / (last.counter - first.counter);
    mpitrace_clock.is_counter = true;
    mpitrace_clock.read_ns = (mpitrace_clock_read_ps() + 500) / 1000;
}

static uint64_t timestamp(void)
{
    return mpitrace_clock.is_counter ? arch_counter() : read_clock(CLOCK_MONOTONIC);
}

uint64_t mpitrace_clock_read_ps(void)
{
    enum { READS = 100 };
    uint64_t fewest = UINT32_MAX;
    for (int round = 0; round < 4; round++) {
        uint64_t first = timestamp();
        uint64_t last = first;
        for (int i = 0; i < READS; i++)
            last = timestamp();
        if (last - first < fewest)
            fewest = last - first;
    }
    return ((fewest * mpitrace_clock.tick_ns_q32) >> 32) * 1000 / READS;
}

struct mpitrace_table_moment mpitrace_moment(void)
{
    return (struct mpitrace_table_moment){
        .timestamp = timestamp(),
        .unix_ns = read_clock(CLOCK_REALTIME),
    };
}

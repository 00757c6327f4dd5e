/* SPDX-License-Identifier: Apache-2.0 */
/* Which functions are recorded, under what name, and where their calls go on to. */
#ifndef MPITRACE_RECORDER_HOOKS_H
#define MPITRACE_RECORDER_HOOKS_H

#include "arch.h"
#include "flight/plan.h"
#include "mpitrace_table.h"

#include <stdbool.h>

#pragma GCC visibility push(hidden)

enum hook_kind {
    HOOK_PLAIN,
    HOOK_POLL,       /* may go untimed, as polls.h describes */
    HOOK_TIMED_POLL, /* this and the next are kinds of its calls, and of no hook */
    HOOK_UNTIMED_POLL,
    HOOK_PCONTROL,  /* MPI_Pcontrol, if the user has chosen it */
    HOOK_ABORT,     /* the table is saved before the call */
    HOOK_LIFECYCLE, /* starts or ends MPI, so it is no part of the rank's MPI time */
    HOOK_FINALIZE,  /* likewise, and the table is saved after the call */
    HOOK_LONGJMP,   /* not recorded; ends the calls in flight */
    HOOK_UNCOUNTED, /* a local call that only the flight recorder needs */
    HOOK_UNCOUNTED_PCONTROL,
    HOOK_IGNORED,
};

struct hook {
    void *target; /* first, for the trampoline */
    uint32_t function;
    uint8_t kind;
    uint8_t signature;      /* in mpitrace_signatures; 0 unless its arguments are read */
    uint8_t library;        /* in mpitrace_libraries: the library that defines the call's handles */
    bool from_tool : 1;     /* the caller is an MPI profiler, whose nested calls are not recorded */
    bool counts_nested : 1; /* but are counted, as its own */
    bool is_tools_own : 1;  /* its other calls are recorded, but are its own too */
    struct flight_plan plan;
} __attribute__((aligned(HOOK_SIZE)));
_Static_assert(sizeof(struct hook) == HOOK_SIZE, "stubs index the hooks");

extern struct hook mpitrace_hooks[MAX_HOOKS];

/* The names that `function` indexes. Those below an index that a hook holds never change. */
extern struct mpitrace_table_function mpitrace_function_names[MPITRACE_MAX_FUNCTIONS];

/* Set once a function that should be recorded could not be. */
extern bool mpitrace_hooks_incomplete;
extern char mpitrace_unhooked_names[sizeof((struct mpitrace_table *)0)->unhooked];

void mpitrace_note_unhooked(const char *symbol);

/* Whether MPITRACE_MESSAGES asks for the arguments to be read. */
bool mpitrace_reads_messages(void);

/* Whether MPITRACE_FUNCTIONS, a list of patterns with commas between, chooses the functions. */
bool mpitrace_functions_chosen(void);

/* `*` in the pattern matches anything. */
bool mpitrace_matches(const char *pattern, const char *name);

/* A quick first test, for the many symbols that are not MPI's. */
bool mpitrace_may_want(const char *symbol);

/* Whether calls to `symbol` need a hook. */
bool mpitrace_wants(const char *symbol);

/* The hook for calls of a wanted symbol, or HOOK_IGNORED past a limit. Not thread-safe. */
struct hook mpitrace_make_hook(const char *symbol, void *target, uint8_t library);

#pragma GCC visibility pop
#endif

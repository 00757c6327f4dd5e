/* SPDX-License-Identifier: Apache-2.0 */
#include "hooks.h"

#include "messages/signatures.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof(array)[0])

struct hook mpitrace_hooks[MAX_HOOKS];
struct mpitrace_table_function mpitrace_function_names[MPITRACE_MAX_FUNCTIONS];
bool mpitrace_hooks_incomplete;
char mpitrace_unhooked_names[sizeof mpitrace_unhooked_names];

static const char *const local_calls[] = {
#include "local_calls.def"
};

/* Always recorded, since they bound the observed time and save the table. */
static const struct {
    const char *name;
    enum hook_kind kind;
} special_calls[] = {
    {"MPI_Init", HOOK_LIFECYCLE},         {"MPI_Init_thread", HOOK_LIFECYCLE},
    {"MPI_Session_init", HOOK_LIFECYCLE}, {"MPI_Session_finalize", HOOK_LIFECYCLE},
    {"MPI_Finalize", HOOK_FINALIZE},      {"MPI_Abort", HOOK_ABORT},
};

static const char *const longjmps[] = {"longjmp", "_longjmp", "siglongjmp", "__longjmp_chk"};

/* Not fnmatch(), which is slow and depends on the locale. */
bool mpitrace_matches(const char *pattern, const char *name)
{
    const char *after_star = NULL;
    const char *retry = NULL;
    while (*name) {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = name;
        } else if (*pattern == *name) {
            pattern++;
            name++;
        } else if (after_star) {
            pattern = after_star;
            name = ++retry;
        } else {
            return false;
        }
    }
    while (*pattern == '*')
        pattern++;
    return *pattern == '\0';
}

static bool matches_any(const char *const *patterns, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (mpitrace_matches(patterns[i], name))
            return true;
    return false;
}

/*
 * The C name of an MPI function. NULL for other symbols, Fortran's spellings and predefined
 * callbacks among them.
 */
static const char *c_name(const char *symbol)
{
    const char *name = symbol + (symbol[0] == 'P');
    if (name[0] != 'M' || (strncmp(name, "MPI_", 4) != 0 && strncmp(name, "MPIX_", 5) != 0))
        return NULL;
    const char *stem = strchr(name, '_') + 1;
    if (*stem < 'A' || *stem > 'Z' || !strpbrk(stem, "abcdefghijklmnopqrstuvwxyz"))
        return NULL;
    const char *suffix = strrchr(name, '_') + 1;
    return !*suffix || strcmp(suffix, "f") == 0 || strcmp(suffix, "f08") == 0 ? NULL : name;
}

static bool is_longjmp(const char *symbol)
{
    const char *stem = symbol + (symbol[0] == '_');
    stem += stem[0] == '_';
    bool is_close = (stem[0] == 'l' && stem[1] == 'o') || (stem[0] == 's' && stem[1] == 'i');
    return is_close && matches_any(longjmps, COUNT(longjmps), symbol);
}

bool mpitrace_may_want(const char *symbol)
{
    return c_name(symbol) || is_longjmp(symbol);
}

static bool is_chosen(const char *patterns, const char *name)
{
    while (*patterns) {
        char pattern[256];
        size_t length = strcspn(patterns, ",");
        snprintf(pattern, sizeof pattern, "%.*s", (int)length, patterns);
        if (fnmatch(pattern, name, FNM_CASEFOLD) == 0)
            return true;
        patterns += length + (patterns[length] == ',');
    }
    return false;
}

static const char *chosen_patterns(void)
{
    const char *patterns = secure_getenv("MPITRACE_FUNCTIONS");
    return patterns && *patterns ? patterns : NULL;
}

static enum hook_kind kind_of(const char *name)
{
    for (size_t i = 0; i < COUNT(special_calls); i++)
        if (strcmp(name, special_calls[i].name) == 0)
            return special_calls[i].kind;
    if (strcmp(name, "MPI_Pcontrol") == 0) {
        const char *chosen = chosen_patterns();
        return chosen && is_chosen(chosen, name) ? HOOK_PCONTROL : HOOK_UNCOUNTED_PCONTROL;
    }
    return mpitrace_flight_needs(name) ? HOOK_UNCOUNTED : HOOK_PLAIN;
}

bool mpitrace_functions_chosen(void)
{
    return chosen_patterns() != NULL;
}

bool mpitrace_reads_messages(void)
{
    const char *value = secure_getenv("MPITRACE_MESSAGES");
    return value && strcmp(value, "1") == 0;
}

static bool times_every_poll(void)
{
    const char *value = secure_getenv("MPITRACE_TIME_ALL");
    const char *trace_writer = secure_getenv("MPITRACE_TRACE_WRITER");
    return (value && strcmp(value, "1") == 0) || (trace_writer && *trace_writer) ||
           mpitrace_reads_messages();
}

static uint8_t signature_of(const char *name)
{
    return mpitrace_reads_messages() ? mpitrace_find_signature(name) : 0;
}

void mpitrace_note_unhooked(const char *symbol)
{
    mpitrace_hooks_incomplete = true;
    const char *name = c_name(symbol);
    size_t used = strlen(mpitrace_unhooked_names);
    size_t room = sizeof mpitrace_unhooked_names - used;
    if (name && strlen(name) + 1 < room)
        snprintf(mpitrace_unhooked_names + used, room, "%s ", name);
}

bool mpitrace_wants(const char *symbol)
{
    const char *name = c_name(symbol);
    if (!name)
        return is_longjmp(symbol);
    const char *chosen = chosen_patterns();
    if (!chosen)
        return !matches_any(local_calls, COUNT(local_calls), name) || kind_of(name) != HOOK_PLAIN;
    return kind_of(name) != HOOK_PLAIN || is_chosen(chosen, name) ||
           mpitrace_changes_handles(&mpitrace_signatures[signature_of(name)]);
}

/* The name's index, or MPITRACE_MAX_FUNCTIONS if it does not fit. */
static uint32_t intern(const char *name)
{
    static uint16_t slots[2 * MPITRACE_MAX_FUNCTIONS]; /* an index plus one */
    static uint16_t count;

    uint32_t slot = 0;
    size_t length = 0;
    for (; name[length]; length++)
        slot = slot * 31 + (uint8_t)name[length];
    for (slot %= COUNT(slots); slots[slot]; slot = (slot + 1) % COUNT(slots))
        if (strcmp(name, (char *)mpitrace_function_names[slots[slot] - 1].name) == 0)
            return slots[slot] - 1;
    if (count == MPITRACE_MAX_FUNCTIONS || length >= sizeof mpitrace_function_names->name)
        return MPITRACE_MAX_FUNCTIONS;
    memcpy(mpitrace_function_names[count].name, name, length + 1);
    slots[slot] = ++count;
    return count - 1;
}

struct hook mpitrace_make_hook(const char *symbol, void *target, uint8_t library)
{
    const char *name = c_name(symbol);
    if (!name)
        return (struct hook){.target = target, .kind = HOOK_LONGJMP};
    struct hook hook = {.target = target, .function = intern(name), .kind = kind_of(name)};
    if (hook.function == MPITRACE_MAX_FUNCTIONS) {
        mpitrace_note_unhooked(name);
        hook.kind = HOOK_IGNORED;
    }
    hook.signature = signature_of(name);
    hook.library = library;
    mpitrace_plan_flight(&hook);
    if (hook.plan.label.traits & MPITRACE_IS_POLL && !times_every_poll())
        hook.kind = HOOK_POLL;
    return hook;
}

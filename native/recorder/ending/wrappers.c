/* SPDX-License-Identifier: Apache-2.0 */
/* A wrapper that ends in its call must leave no frame for a backtrace, so this is always -O2. */
#include "wrappers.h"

#include "failures.h"
#include "interpose.h"
#include "signals.h"

#include <stdlib.h>
#include <string.h>

#define PMI_ABORT "cmd=abort"
/* PMI-2 puts a length before the command. */
#define PMI_HEAD_BYTES (6 + sizeof PMI_ABORT)

/* Every one of these functions takes at most four arguments, all in general registers. */
typedef uintptr_t word;
typedef word function(word, word, word, word);

#define WRAPPED(X)                                                                                 \
    X(sigaction, around_action)                                                                    \
    X(__sigaction, around_action)                                                                  \
    X(signal, around_action)                                                                       \
    X(ssignal, around_action)                                                                      \
    X(bsd_signal, around_action)                                                                   \
    X(sysv_signal, around_action)                                                                  \
    X(__sysv_signal, around_action)                                                                \
    X(sigset, around_action)                                                                       \
    X(siginterrupt, around_action)                                                                 \
    X(sigignore, around_action)                                                                    \
    X(sigaltstack, after_sigaltstack)                                                              \
    X(_exit, before_exit)                                                                          \
    X(_Exit, before_exit)                                                                          \
    X(quick_exit, before_exit)                                                                     \
    X(__cxa_throw, before_throw)                                                                   \
    X(PMI_Abort, before_abort)                                                                     \
    X(PMI2_Abort, before_abort)                                                                    \
    X(PMIx_Abort, before_abort)                                                                    \
    X(write, before_write)

static int launcher_socket = -1;

static word around_action(word number, word b, word c, word d, function *next)
{
    mpitrace_uncover_action((int)number);
    word result = next(number, b, c, d);
    mpitrace_cover_action((int)number);
    return result;
}

static word after_sigaltstack(word stack, word before, word c, word d, function *next)
{
    word result = next(stack, before, c, d);
    if (!(int)result && before)
        mpitrace_hide_stack((stack_t *)before);
    return result;
}

static word before_exit(word status, word b, word c, word d, function *next)
{
    mpitrace_note_failure(MPITRACE_FAILURE_EXIT, (int)(status & 0xff));
    return next(status, b, c, d);
}

static word before_throw(word object, word type, word c, word d, function *next)
{
    mpitrace_thrown = (struct thrown){(const void *)object, (const void *)type};
    return next(object, type, c, d);
}

static word before_abort(word a, word b, word c, word d, function *next)
{
    mpitrace_note_failure(MPITRACE_FAILURE_LIBRARY_ABORT, 0);
    return next(a, b, c, d);
}

/* MPICH speaks PMI itself, and its launcher answers an abort by killing every rank at once. */
static word before_write(word file, word bytes, word count, word d, function *next)
{
    if ((int)file == launcher_socket &&
        memmem((const void *)bytes, count < PMI_HEAD_BYTES ? count : PMI_HEAD_BYTES, PMI_ABORT,
               strlen(PMI_ABORT)))
        mpitrace_note_failure(MPITRACE_FAILURE_LIBRARY_ABORT, 0);
    return next(file, bytes, count, d);
}

#define DEFINE(name, body)                                                                         \
    static function *next_##name;                                                                  \
    static word wrap_##name(word a, word b, word c, word d)                                        \
    {                                                                                              \
        return body(a, b, c, d, next_##name);                                                      \
    }
WRAPPED(DEFINE)

static const struct wrapper {
    const char *name;
    function *wrapper;
    function **next;
} wrappers[] = {
#define LIST(name, body) {#name, wrap_##name, &next_##name},
    WRAPPED(LIST)};

static const struct wrapper *find(const char *name)
{
    for (size_t i = 0; i < sizeof wrappers / sizeof *wrappers; i++)
        if (name[0] == wrappers[i].name[0] && name[1] == wrappers[i].name[1] &&
            strcmp(name, wrappers[i].name) == 0)
            return &wrappers[i];
    return NULL;
}

static bool matches(struct interpose_layer *self, const char *name)
{
    (void)self;
    return find(name);
}

static bool accepts(struct interpose_layer *self, const struct interpose_object *referrer,
                    const char *name)
{
    (void)self;
    return strcmp(name, "write") != 0 ||
           (launcher_socket >= 0 && (interpose_definition(referrer, "PMPI_Init") ||
                                     interpose_definition(referrer, "PMI_Init")));
}

/* A second definition, such as the one that another preloaded library goes on to, is left alone. */
static void *wrap(struct interpose_layer *self, const char *name, void *next)
{
    (void)self;
    const struct wrapper *wrapper = find(name);
    if (!*wrapper->next)
        *wrapper->next = (function *)next;
    return *wrapper->next == (function *)next ? (void *)wrapper->wrapper : NULL;
}

void mpitrace_wrap_endings(void)
{
    static struct interpose_layer layer = {.matches = matches, .accepts = accepts, .wrap = wrap};
    static bool is_added;
    if (__atomic_exchange_n(&is_added, true, __ATOMIC_RELAXED))
        return;
    const char *socket = getenv("PMI_FD");
    launcher_socket = socket ? (int)strtol(socket, NULL, 10) : -1;
    /* Without the wrappers, the program would see our handler. */
    if (interpose_add(&layer))
        mpitrace_catch_signals();
}

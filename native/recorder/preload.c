/* SPDX-License-Identifier: Apache-2.0 */
/* The recorder as a preloaded library: points references to MPI functions at the stubs. */
#include "ending/wrappers.h"
#include "gate.h"
#include "hooks.h"
#include "interpose.h"
#include "messages/library.h"
#include "messages/signatures.h"
#include "python_exception.h"
#include "roles.h"
#include "sites.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>

extern char mpitrace_stubs[MAX_HOOKS][STUB_SIZE];

struct recorder_layer {
    struct interpose_layer layer;
    enum role callers;
};

static bool matches(struct interpose_layer *self, const char *name)
{
    (void)self;
    return mpitrace_may_want(name);
}

static bool accepts(struct interpose_layer *self, const struct interpose_object *referrer,
                    const char *name)
{
    return mpitrace_wants(name) &&
           role_of(referrer, name) == ((struct recorder_layer *)self)->callers;
}

/* The MPI library that the loader prefers, which is where a tool's calls go on to. */
static const struct interpose_object *first_library;

static const struct interpose_object *program;

static void *find_in_object(const void *object, const char *name)
{
    /* A copy relocation moves one of the library's variables into the program. */
    void *copy =
        program && strncmp(name, "ompi_", 5) == 0 ? interpose_definition(program, name) : NULL;
    void *own = interpose_definition(object, name);
    return own && copy ? copy : own;
}

/* A shim that has handles of its own, or gives the world another meaning, must define these. */
static bool may_translate_handles(const struct interpose_object *object)
{
    return interpose_definition(object, "MPI_Type_size") ||
           interpose_definition(object, "MPI_Comm_size");
}

static uint8_t library_behind(const void *target)
{
    const struct interpose_object *object = interpose_object_at(target);
    if (!object || !(is_mpi_library(object) || may_translate_handles(object)))
        object = first_library;
    return object ? mpitrace_add_library(object->order, object->map->l_name, find_in_object, object)
                  : 0;
}

/* Else `object` passes the call on through another hook, which would count it again. */
static bool is_last_before_mpi(const struct interpose_object *object, const char *name)
{
    char profiling_name[96];
    snprintf(profiling_name, sizeof profiling_name, "P%s", name + (name[0] == 'P'));
    return object && interpose_definition(object, profiling_name);
}

static void set_callers(struct hook *hook, enum role callers, const char *name)
{
    hook->from_tool = callers != PROGRAM;
    /* A tool may start or end MPI for the program, under any name. */
    if (callers == PROGRAM || hook->kind > HOOK_POLL)
        return;
    hook->counts_nested = is_last_before_mpi(interpose_object_at(hook->target), name);
    if (callers != TOOLS_OWN)
        return;
    hook->is_tools_own = true;
    hook->kind = HOOK_PLAIN;
    if (!mpitrace_changes_handles(&mpitrace_signatures[hook->signature]))
        hook->signature = 0;
}

static void *wrap(struct interpose_layer *self, const char *name, void *next)
{
    static unsigned count;
    const struct interpose_object *provider = interpose_object_at(next);
    if (provider && is_stub(provider))
        return NULL;
    if (count == MAX_HOOKS) {
        mpitrace_note_unhooked(name);
        return NULL;
    }
    struct hook hook =
        mpitrace_make_hook(name, next, strstr(name, "MPI") ? library_behind(next) : 0);
    set_callers(&hook, ((struct recorder_layer *)self)->callers, name);
    mpitrace_hooks[count] = hook;
    return mpitrace_stubs[count++];
}

static bool matches_nothing(struct interpose_layer *self, const char *name)
{
    (void)self, (void)name;
    return false;
}

static void notice_mpi(struct interpose_layer *self, const struct interpose_object *object)
{
    (void)self;
    if (!is_mpi_library(object))
        return;
    mpitrace_library_address = object->start;
    first_library = first_library ? first_library : object;
    mpitrace_wait_at_gate(GATE_MPI_IS_LOADED);
}

static void notice_object(struct interpose_layer *self, const struct interpose_object *object)
{
    if (!program && !object->map->l_name[0])
        program = object;
    remember_loaded(object);
    mpitrace_python_loaded(object);
    notice_mpi(self, object);
}

static void forget_object(struct interpose_layer *self, const struct interpose_object *object)
{
    (void)self;
    forget_loaded(object);
    mpitrace_python_unloaded(object);
    if (object == first_library)
        first_library = NULL;
}

static void at_first_call(void)
{
    int saved_errno = errno;
    /* By now, a tool with its own GOTCHA may have overwritten some references. */
    interpose_refresh();
    mpitrace_watch_python();
    mpitrace_wrap_endings();
    errno = saved_errno;
}

__attribute__((constructor)) static void add_layers(void)
{
    static struct recorder_layer layers[] = {
        {{.matches = matches,
          .accepts = accepts,
          .wrap = wrap,
          .loaded = notice_object,
          .unloaded = forget_object,
          .reclaims = true},
         PROGRAM},
        {{.matches = matches, .accepts = accepts, .wrap = wrap, .reclaims = true}, TOOL},
        {{.matches = matches, .accepts = accepts, .wrap = wrap, .reclaims = true}, TOOLS_OWN},
    };
    static struct interpose_layer gate = {
        .matches = matches_nothing, .wrap = wrap, .loaded = notice_mpi};

    int saved_errno = errno;
    mpitrace_at_first_call = at_first_call;
    if (mpitrace_has_gate())
        interpose_add(&gate);
    else if (!interpose_add(&layers[0].layer) || !interpose_add(&layers[1].layer) ||
             !interpose_add(&layers[2].layer))
        mpitrace_hooks_incomplete = true;
    errno = saved_errno;
}

/* Makes `main` wrappable. No slot refers to it: its address is an argument of __libc_start_main. */
#include "objects.h"

typedef int main_function(int, char **, char **);
typedef int start_function(main_function *, int, char **, void *, void *, void *, void *);

static start_function *next_start;
static main_function *program_main;

static void route_main(void *unused)
{
    (void)unused;
    /* A `main` in a shared library is reached through a slot after all. */
    const struct object *definer = objects_at(objects_default_function("main"));
    if (!definer || definer == objects)
        program_main = interpose_define("main", (void *)program_main);
}

/* Runs after the program's own constructors, which may have wrapped `main` too. */
static int enter_main(int argc, char **argv, char **environment)
{
    interpose_exclusively(route_main, NULL);
    return program_main(argc, argv, environment);
}

static int start(main_function *given_main, int argc, char **argv, void *init, void *fini,
                 void *loader_fini, void *stack_end)
{
    program_main = given_main;
    return next_start(enter_main, argc, argv, init, fini, loader_fini, stack_end);
}

static bool is_program(struct interpose_layer *self, const struct interpose_object *referrer,
                       const char *name)
{
    (void)self, (void)name;
    return referrer == &objects->public;
}

static void *wrap(struct interpose_layer *self, const char *name, void *next)
{
    (void)self, (void)name;
    if (next_start)
        return NULL;
    next_start = next;
    return (void *)start;
}

__attribute__((constructor)) static void await_main(void)
{
    static struct interpose_layer layer = {
        .name = "__libc_start_main", .accepts = is_program, .wrap = wrap, .priority = INT32_MIN};
    interpose_add(&layer);
}

/* Whose calls an object's references to MPI functions make. For preload.c alone, in callbacks. */
#ifndef MPITRACE_ROLES_H
#define MPITRACE_ROLES_H

#include "../components/providers.h"
#include "loaded.h"

#include <stdio.h>

enum role {
    PROGRAM,   /* and its language bindings */
    TOOL,      /* a profiler or shim that may be passing the program's call on */
    TOOLS_OWN, /* a preloaded profiler that cannot be */
    LIBRARY,   /* whose calls are its own */
};

static inline enum provider provider_in(const struct interpose_object *object)
{
    if (interpose_definition(object, "PMPI_Comm_rank"))
        return PROVIDER_MPI;
    struct dynamic_tables tables = tables_of(object);
    return provider_of(&tables);
}

static inline bool is_mpi_library(const struct interpose_object *object)
{
    return (interpose_definition(object, "PMPI_Init") ||
            interpose_definition(object, "PMPI_Session_init")) &&
           provider_in(object) == PROVIDER_MPI;
}

static inline bool is_stub(const struct interpose_object *object)
{
    return interpose_definition(object, "MPI_Init") && provider_in(object) == PROVIDER_STUB;
}

/* In C or in Fortran. `name` has no P. */
static inline bool has_wrapper(const struct interpose_object *object, const char *name)
{
    static const char *const fortran_endings[] = {"_", "_f08_", "_f08ts_"};
    for (size_t i = 0; i < sizeof fortran_endings / sizeof *fortran_endings; i++) {
        char spelling[96];
        snprintf(spelling, sizeof spelling, "%s%s", name, fortran_endings[i]);
        /* Not tolower(), which depends on the locale. */
        for (char *letter = spelling; *letter; letter++)
            if (*letter >= 'A' && *letter <= 'Z')
                *letter += 'a' - 'A';
        if (interpose_definition(object, spelling))
            return true;
    }
    return interpose_definition(object, name);
}

static inline bool is_preloaded(const struct interpose_object *object)
{
    const char *name = last_name(object->map->l_name), *list = secure_getenv("LD_PRELOAD");
    for (const char *at = list && *name ? strstr(list, name) : NULL; at; at = strstr(at + 1, name))
        if ((at == list || strchr("/: ", at[-1])) && strchr(": ", at[strlen(name)]))
            return true;
    return false;
}

/*
 * A preloaded library may also do the program's work, as a faster ScaLAPACK does. A profiler uses
 * the profiling interface or GOTCHA, and is no language binding.
 */
static inline bool shows_profiling(const struct interpose_object *object)
{
    struct dynamic_tables tables = tables_of(object);
    const Elf64_Sym *symbols = (const Elf64_Sym *)tables.symbols;
    bool shows = false;
    for (size_t i = 0; i < tables.symbol_bytes / sizeof *symbols && !shows; i++) {
        const char *name = dynamic_string(&tables, symbols[i].st_name);
        shows = has_prefix(name, "PMPI_") || has_prefix(name, "gotcha_wrap");
    }
    const struct loaded *loaded = find_loaded(object);
    return shows && loaded && !loaded->evidence.is_binding;
}

static inline enum role role_of(const struct interpose_object *object, const char *symbol)
{
    if (!object->map->l_name[0])
        return PROGRAM;
    if (is_mpi_library(object) || is_component(object))
        return LIBRARY;
    const char *name = symbol + (symbol[0] == 'P');
    bool wraps_lifecycle =
        interpose_definition(object, "MPI_Init") || interpose_definition(object, "MPI_Finalize");
    if (is_preloaded(object) && (wraps_lifecycle || shows_profiling(object)))
        return has_wrapper(object, name) || interpose_is_looking_up() ? TOOL : TOOLS_OWN;
    return wraps_lifecycle || interpose_definition(object, name) ? TOOL : PROGRAM;
}

#endif

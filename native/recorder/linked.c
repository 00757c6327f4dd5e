/* SPDX-License-Identifier: Apache-2.0 */
/* The recorder in a program that `mpitrace link` has relinked with --wrap. */
#include "calls.h"
#include "messages/library.h"
#include "mpitrace_abi.h"

#include <string.h>

struct wrapped {
    const char *symbol; /* NULL ends the list */
    void *target;
};

/* Generated, along with a stub for each, in the same order. */
extern const struct wrapped mpitrace_wrapped[];

/* The end of the program's code, from the linker. */
extern const char etext[];

/* The symbols that tell the library's family. Each is NULL unless the library defines it. */
extern char mpich_symbol[] __asm__(MPICH_SYMBOL) __attribute__((weak));
extern char open_mpi_comm_world[] __asm__(OPEN_MPI_COMM_WORLD_SYMBOL) __attribute__((weak));
extern char open_mpi_comm_null[] __asm__(OPEN_MPI_COMM_NULL_SYMBOL) __attribute__((weak));
extern char open_mpi_no_op[] __asm__(OPEN_MPI_NO_OP_SYMBOL) __attribute__((weak));

#define HANDLE(name, symbol, ...) DATATYPE(symbol, 0)
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is the name in a declaration */
#define DATATYPE(symbol, bytes) extern char symbol[] __attribute__((weak));
#include "predefined.def"
#undef DATATYPE

extern char PMPIX_Comm_test_threadcomm[] __attribute__((weak));

static void *find_in_program(const void *unused, const char *name)
{
    (void)unused;
    const struct wrapped others[] = {
        {MPICH_SYMBOL, mpich_symbol},
        {OPEN_MPI_COMM_WORLD_SYMBOL, open_mpi_comm_world},
        {OPEN_MPI_COMM_NULL_SYMBOL, open_mpi_comm_null},
        {OPEN_MPI_NO_OP_SYMBOL, open_mpi_no_op},
        {"PMPIX_Comm_test_threadcomm", PMPIX_Comm_test_threadcomm},
#define DATATYPE(symbol, bytes) {#symbol, symbol},
#include "predefined.def"
        {NULL, NULL},
    };
    const struct wrapped *entry = strstr(name, "MPI_") ? mpitrace_wrapped : others;
    while (entry->symbol && strcmp(entry->symbol, name) != 0)
        entry++;
    return entry->target;
}

static void fill_hooks(int argc, char **argv, char **environment)
{
    (void)argc, (void)argv;
    extern char **environ;
    char **own_environment = environ;
    environ = environment;

    /* A static library's code follows that of everything which needs it. */
    uintptr_t library_start = (uintptr_t)etext;
    uint8_t library = mpitrace_add_library(0, "", find_in_program, NULL);
    for (size_t i = 0; i < MAX_HOOKS && mpitrace_wrapped[i].symbol; i++) {
        const struct wrapped *wrapped = &mpitrace_wrapped[i];
        mpitrace_hooks[i] = mpitrace_wants(wrapped->symbol)
                                ? mpitrace_make_hook(wrapped->symbol, wrapped->target, library)
                                : (struct hook){.target = wrapped->target, .kind = HOOK_IGNORED};
        if (strncmp(wrapped->symbol, "PMPI", 4) == 0 && (uintptr_t)wrapped->target < library_start)
            library_start = (uintptr_t)wrapped->target;
    }
    mpitrace_library_text.start = library_start;
    mpitrace_library_text.size = (uintptr_t)etext - library_start;
    environ = own_environment;
}

/*
 * Runs before every constructor, since one may call MPI. The C library has not yet set `environ`.
 */
__attribute__((used,
               section(".preinit_array"))) static void (*const at_start)(int, char **,
                                                                         char **) = fill_hooks;

/* Decides what a shared library that defines MPI_Init is. The recorder includes this, and Python
 * calls it in library.c. */
#ifndef MPITRACE_PROVIDERS_H
#define MPITRACE_PROVIDERS_H

#include "components.h"

/* In the order of mpitrace/target/components.py. */
enum provider {
    /* Lets a parallel code run serially, as MUMPS's libmpiseq does. It answers MPI_Comm_rank
     * itself, but lacks the profiling interface that the standard requires. */
    PROVIDER_STUB,
    /* A profiler or a shim, which passes calls on. Darshan defines PMPI_Init too. */
    PROVIDER_WRAPPER,
    PROVIDER_MPI,
};

static inline enum provider provider_of(const struct dynamic_tables *tables)
{
    bool has_rank = false, has_profiling_rank = false, has_profiling = false;
    bool imports_mpi = false, imports_dlsym = false;
    size_t functions = 0, mpi_functions = 0;
    Elf64_Sym symbol;
    for (size_t at = 0; at + sizeof symbol <= tables->symbol_bytes; at += sizeof symbol) {
        memcpy(&symbol, tables->symbols + at, sizeof symbol);
        const char *name = dynamic_string(tables, symbol.st_name);
        bool is_profiling = has_prefix(name, "PMPI_");
        bool is_mpi = is_profiling || has_prefix(name, "MPI_") || has_prefix(name, "mpi_");
        if (symbol.st_shndx == SHN_UNDEF) {
            imports_mpi |= is_mpi;
            imports_dlsym |= !strcmp(name, "dlsym") || !strcmp(name, "dlvsym");
        } else if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC) {
            functions++;
            mpi_functions += is_mpi;
            has_profiling |= is_profiling;
            has_rank |= !strcmp(name, "MPI_Comm_rank");
            has_profiling_rank |= !strcmp(name, "PMPI_Comm_rank");
        }
    }
    if (has_profiling_rank)
        return PROVIDER_MPI;
    if (imports_mpi)
        return PROVIDER_WRAPPER;
    if (has_profiling)
        return PROVIDER_MPI;
    /* A shim finds its MPI with dlsym. A solver with stubs built in has other uses for that. */
    if (imports_dlsym && (!has_rank || 2 * mpi_functions > functions))
        return PROVIDER_WRAPPER;
    return has_rank ? PROVIDER_STUB : PROVIDER_MPI;
}

#endif

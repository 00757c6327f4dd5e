/* Which MPI call an address in an ELF file belongs to, by its C name. */
#ifndef MPITRACE_MPI_NAMES_H
#define MPITRACE_MPI_NAMES_H

#include "elf_file.h"

struct named_ranges {
    struct named_range *ranges;
    size_t count, capacity;
};

struct mpi_names {
    struct named_ranges functions; /* the calls that the file defines */
    struct named_ranges slots;     /* the GOT slots of the calls that it imports */
    bool is_mpi;                   /* it has the profiling interface, so it is MPI or a binding */
};

/* In an executable only the profiling names count: `mpi_helper` is the program's own. */
void mpi_names_init(struct mpi_names *names, Elf *elf, bool is_executable);
void mpi_names_deinit(struct mpi_names *names);

/* NULL for none. The name lives until `mpi_names_deinit`. */
const char *name_at(const struct named_ranges *ranges, uint64_t address);

#endif

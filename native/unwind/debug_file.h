/* A module's debug information, in the module itself or in separate files. */
#ifndef MPITRACE_DEBUG_FILE_H
#define MPITRACE_DEBUG_FILE_H

#include <elfutils/libdw.h>

/* Returns a descriptor of the next file that may be the one wanted, or -1 if there is no other.
 * `kind` is "debug", or "shared" for the part that dwz has split off. `build_id` is hexadecimal,
 * and `link` is the name that the referring file gives. Either may be empty. */
typedef int debug_file_finder(const char *kind, const char *build_id, const char *link);

/* What was not found is NULL. */
struct debug_file {
    Elf *elf, *shared_elf;
    Dwarf *dwarf, *shared_dwarf;
};

/* Takes `fd` over. NULL unless it is a regular file. */
Elf *map_and_close(int fd);

/* Takes a separate file only if its build id, or else its checksum, is the one wanted. */
void debug_file_init(struct debug_file *debug, Elf *module, debug_file_finder *find);
void debug_file_deinit(struct debug_file *debug);

#endif

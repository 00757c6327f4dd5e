/* Reaches the file behind a mapping of another process.
 *
 * A FUSE mount, such as the squashfuse that holds an Apptainer image, refuses everyone outside the
 * user namespace that made it, root too, even with a descriptor in hand. An overlay on top of it
 * lets others read, but their page faults still fail. A child process therefore joins that
 * namespace as the process's user, and copies the file into memory. */
#ifndef MPITRACE_MAPPED_FILE_H
#define MPITRACE_MAPPED_FILE_H

#include "process.h"

/* The outline of an ELF file is its headers, notes and symbols, with holes for the rest. */
enum extent { OUTLINE, WHOLE_FILE };

struct copy_result {
    int error; /* an errno, or 0 */
    /* Of the file's outline and time. Each rank mounts the image anew, so its device says nothing.
     */
    uint64_t digest;
};

/* `copy` is an empty file. */
struct copy_result mapped_file_copy(pid_t pid, const struct mapping *mapping, enum extent extent,
                                    int copy);

/* A descriptor for fstat() and for reopening, or -1. It opens no FIFO or device. */
int mapped_file_find(pid_t pid, const struct mapping *mapping, enum extent extent);

#endif

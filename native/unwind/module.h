/* A file of code, shared by all the processes that map it. Places in it are file offsets. */
#ifndef MPITRACE_MODULE_H
#define MPITRACE_MODULE_H

#include "../components/components.h"
#include "machine.h"
#include "mpi_names.h"

#include <elfutils/libdw.h>
#include <limits.h>
#include <sys/stat.h>

enum role {
    ROLE_PROGRAM,
    ROLE_RUNTIME, /* libc and the like: works for whoever calls it */
    ROLE_NETWORK, /* UCX, PMIx and the like: mostly works for MPI */
    ROLE_MPI,
};

enum { MAX_STUB_SECTIONS = 4 };

struct module {
    struct module *next;
    uint64_t number; /* never reused */
    unsigned users;
    bool announced;
    pid_t pid; /* of the latest process to map it */
    int fd;
    struct stat identity;
    char name[NAME_MAX + 1];
    enum role role;
    bool may_be_component; /* the role holds only until `module_settle_role` */
    Elf *elf;
    struct python *python; /* set in one that has no file, and stands for Python code */
    const unsigned char *image;
    size_t image_bytes;
    Dwarf_CFI *cfi;
    struct mpi_names mpi;
    uint64_t *starts; /* the addresses of functions, ascending */
    size_t start_count;
    struct {
        uint64_t offset, size;
    } stubs[MAX_STUB_SECTIONS];
};

/* Borrows an O_PATH descriptor. NULL unless it is a regular, readable ELF file. */
struct module *module_acquire(int path_fd, const char *name);
struct module *module_acquire_vdso(void);

/* For code of the program's that is in no file. Its owner announces it, and does not release it. */
void module_init_unfiled(struct module *module);

/* Borrows an O_PATH descriptor. Much cheaper than a module, and all zeros if it cannot be read. */
void module_read_evidence(struct evidence *evidence, int path_fd, const char *name);

void module_settle_role(struct module *module, bool is_component);

/* Writes "forget NUMBER" to the channel when an announced module goes. */
void module_release(struct module *module);

/* The module's number, or 0 for NULL. The first time, it sends "module NUMBER IDENTITY NAME PID"
 * with an O_PATH descriptor of the file, so call it between lines. */
uint64_t module_announce(struct module *module);

/* Where the function around `offset` starts; this needs no symbols. */
uint64_t module_function_start(const struct module *module, uint64_t offset);

bool module_is_stub(const struct module *module, uint64_t offset);

/* The kind of call that would return to `offset`. For a direct call to anything but a stub,
 * `*target` is set; a call to a stub counts as one through its slot. `*mpi_name` may be NULL. */
enum call_kind module_call_before(const struct module *module, uint64_t offset, uint64_t *target,
                                  const char **mpi_name);

#endif

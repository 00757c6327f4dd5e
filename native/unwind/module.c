#include "module.h"

#include "channel.h"
#include "confine.h"

#include <dwarf.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

static struct module *modules;
static uint64_t numbers;

static enum role role_of(const struct module *module, const struct evidence *evidence)
{
    static const char runtime[] =
        "@(\\[vdso\\]|ld-*|libmpitrace*|lib@(c|m|mvec|dl|rt|pthread|gcc_s|stdc++|c++|gfortran|"
        "quadmath|gomp|omp|iomp5|imf|svml|intlc|ifcore|ifcoremt)[.-]*)";
    static const char network[] = "@(*-fi.so*|lib@(uc[cmpst]|fabric|psm|psm2|pmi|pmi2|pmix|hwloc|"
                                  "event|ibverbs|rdmacm|mlx5|efa|cxi|xpmem|hcoll)[._-]*)";
    if (!evidence->uses_mpi && !fnmatch(runtime, module->name, FNM_EXTMATCH))
        return ROLE_RUNTIME;
    if (evidence->is_program)
        return ROLE_PROGRAM;
    if (module->mpi.is_mpi)
        return ROLE_MPI;
    bool is_network = !evidence->uses_mpi && !fnmatch(network, module->name, FNM_EXTMATCH);
    return is_network ? ROLE_NETWORK : ROLE_PROGRAM;
}

static bool find_segment(Elf *elf, unsigned type, GElf_Phdr *segment)
{
    for (int i = 0; gelf_getphdr(elf, i, segment); i++)
        if (segment->p_type == type)
            return true;
    return false;
}

static bool holds(const struct module *module, uint64_t offset, uint64_t bytes)
{
    return offset <= module->image_bytes && bytes <= module->image_bytes - offset;
}

static void add_start(const struct elf_function *function, void *context)
{
    struct module *module = context;
    size_t count = module->start_count++;
    if ((count & (count - 1)) == 0)
        module->starts = must_resize(module->starts, 2 * count, sizeof *module->starts);
    module->starts[count] = function->address;
}

static int ascending(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* The index of .eh_frame lists every function, also in a stripped file. libdw does not offer it. */
static void find_function_starts(struct module *module)
{
    enum { HEADER_BYTES = 12, ENTRY_BYTES = 8 };
    static const unsigned char usual[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                          DW_EH_PE_datarel | DW_EH_PE_sdata4};
    GElf_Phdr index;
    if (find_segment(module->elf, PT_GNU_EH_FRAME, &index) && index.p_filesz > HEADER_BYTES &&
        holds(module, index.p_offset, index.p_filesz) &&
        !memcmp(module->image + index.p_offset, usual, sizeof usual)) {
        for (uint64_t at = HEADER_BYTES; at + ENTRY_BYTES <= index.p_filesz; at += ENTRY_BYTES) {
            int32_t distance;
            memcpy(&distance, module->image + index.p_offset + at, sizeof distance);
            add_start(&(struct elf_function){.address = index.p_vaddr + distance}, module);
        }
        return;
    }
    elf_each_function(module->elf, add_start, module);
    if (module->start_count)
        qsort(module->starts, module->start_count, sizeof *module->starts, ascending);
}

static void find_stubs(struct module *module)
{
    size_t names;
    size_t found = 0;
    if (elf_getshdrstrndx(module->elf, &names) != 0)
        return;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(module->elf, section));) {
        GElf_Shdr header;
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(module->elf, names, header.sh_name) : NULL;
        if (name && !strncmp(name, ".plt", 4) && found < MAX_STUB_SECTIONS) {
            module->stubs[found].offset = header.sh_offset;
            module->stubs[found++].size = header.sh_size;
        }
    }
}

static bool is_executable(Elf *elf, const char *name)
{
    GElf_Ehdr header;
    GElf_Phdr interpreter;
    return (gelf_getehdr(elf, &header) && header.e_type == ET_EXEC) ||
           find_segment(elf, PT_INTERP, &interpreter) || !strstr(name, ".so");
}

static const char *section_bytes(Elf_Scn *section, size_t *bytes)
{
    const Elf_Data *data = elf_rawdata(section, NULL);
    *bytes = data && data->d_buf ? data->d_size : 0;
    return *bytes ? data->d_buf : NULL;
}

static void evidence_of(struct evidence *evidence, Elf *elf, const char *name)
{
    struct dynamic_tables tables = {0};
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header))
            continue;
        if (header.sh_type == SHT_DYNAMIC)
            tables.entries = section_bytes(section, &tables.entry_bytes);
        if (header.sh_type == SHT_DYNSYM) {
            tables.symbols = section_bytes(section, &tables.symbol_bytes);
            tables.strings = section_bytes(elf_getscn(elf, header.sh_link), &tables.string_bytes);
        }
    }
    read_evidence(evidence, &tables, name, is_executable(elf, name));
}

static struct module *load(int fd, const struct stat *identity, const char *name)
{
    GElf_Ehdr header;
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (!gelf_getehdr(elf, &header)) {
        elf_end(elf);
        close(fd);
        return NULL;
    }
    struct module *module = must_allocate(sizeof *module);
    *module = (struct module){.next = modules,
                              .number = ++numbers,
                              .users = 1,
                              .fd = fd,
                              .identity = *identity,
                              .elf = elf,
                              .cfi = dwarf_getcfi_elf(elf)};
    (void)snprintf(module->name, sizeof module->name, "%s", name);
    module->image = (const unsigned char *)elf_rawfile(elf, &module->image_bytes);
    struct evidence evidence;
    evidence_of(&evidence, elf, name);
    mpi_names_init(&module->mpi, elf, evidence.is_program);
    module->role = role_of(module, &evidence);
    module->may_be_component = evidence.uses_mpi && module->role == ROLE_PROGRAM;
    find_function_starts(module);
    find_stubs(module);
    modules = module;
    return module;
}

void module_init_unfiled(struct module *module)
{
    *module = (struct module){.number = ++numbers, .announced = true, .role = ROLE_PROGRAM};
}

static int reopen(int fd, int flags)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return open(path, flags);
}

struct module *module_acquire(int path_fd, const char *name)
{
    struct stat file;
    if (fstat(path_fd, &file) != 0 || !S_ISREG(file.st_mode))
        return NULL;
    for (struct module *module = modules; module; module = module->next) {
        const struct stat *known = &module->identity;
        if (known->st_dev == file.st_dev && known->st_ino == file.st_ino &&
            known->st_size == file.st_size && known->st_mtime == file.st_mtime) {
            module->users++;
            return module;
        }
    }
    int fd = reopen(path_fd, O_RDONLY | O_NONBLOCK);
    return fd < 0 ? NULL : load(fd, &file, name);
}

void module_read_evidence(struct evidence *evidence, int path_fd, const char *name)
{
    struct stat file;
    *evidence = (struct evidence){0};
    bool is_regular = fstat(path_fd, &file) == 0 && S_ISREG(file.st_mode);
    int fd = is_regular ? reopen(path_fd, O_RDONLY | O_NONBLOCK) : -1;
    if (fd < 0)
        return;
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (elf_kind(elf) == ELF_K_ELF)
        evidence_of(evidence, elf, name);
    elf_end(elf);
    close(fd);
}

void module_settle_role(struct module *module, bool is_component)
{
    module->role = is_component ? ROLE_MPI : module->role;
    module->may_be_component = false;
}

/* Every process has the same vDSO as this one. */
struct module *module_acquire_vdso(void)
{
    static int copy = -1;
    const Elf64_Ehdr *vdso = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (copy < 0 && vdso) {
        copy = memfd_create("vdso", 0);
        if (write(copy, vdso, vdso->e_shoff + (size_t)vdso->e_shnum * vdso->e_shentsize) < 0)
            return NULL;
    }
    return module_acquire(copy, "[vdso]");
}

void module_release(struct module *module)
{
    if (--module->users)
        return;
    struct module **link = &modules;
    while (*link != module)
        link = &(*link)->next;
    *link = module->next;
    if (module->announced) {
        channel_print("forget\t%" PRIu64, module->number);
        channel_end_line();
    }
    mpi_names_deinit(&module->mpi);
    dwarf_cfi_end(module->cfi);
    elf_end(module->elf);
    close(module->fd);
    free(module->starts);
    free(module);
}

uint64_t module_announce(struct module *module)
{
    if (!module)
        return 0;
    if (!module->announced) {
        const struct stat *file = &module->identity;
        channel_print("module\t%" PRIu64 "\t%ju:%ju:%jd:%jd.%ld", module->number,
                      (uintmax_t)file->st_dev, (uintmax_t)file->st_ino, (intmax_t)file->st_size,
                      (intmax_t)file->st_mtim.tv_sec, file->st_mtim.tv_nsec);
        channel_text(module->name);
        channel_print("\t%d", module->pid);
        int handle = reopen(module->fd, O_PATH);
        channel_end_line_with(handle);
        close(handle);
        module->announced = true;
    }
    return module->number;
}

uint64_t module_function_start(const struct module *module, uint64_t offset)
{
    uint64_t address;
    if (!elf_address_of(module->elf, offset, &address))
        return offset;
    size_t low = 0;
    for (size_t high = module->start_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (module->starts[middle] <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? offset - (address - module->starts[low - 1]) : offset;
}

bool module_is_stub(const struct module *module, uint64_t offset)
{
    for (size_t i = 0; i < MAX_STUB_SECTIONS; i++)
        if (offset - module->stubs[i].offset < module->stubs[i].size)
            return true;
    return false;
}

enum call_kind module_call_before(const struct module *module, uint64_t offset, uint64_t *target,
                                  const char **mpi_name)
{
    uint64_t address;
    int64_t distance;
    *mpi_name = NULL;
    if (!holds(module, offset - CALL_BYTES, CALL_BYTES) ||
        !elf_address_of(module->elf, offset - 1, &address))
        return NOT_A_CALL;
    enum call_kind kind = decode_call(module->image + offset, &distance);
    address += 1 + (uint64_t)distance;
    if (kind == CALL_DIRECT) {
        if (!elf_offset_of(module->elf, address, target) || !holds(module, *target, STUB_BYTES))
            return CALL_INDIRECT;
        if (!module_is_stub(module, *target)) {
            *mpi_name = name_at(&module->mpi.functions, address);
            return kind;
        }
        address = decode_stub(module->image + *target, address);
        kind = CALL_THROUGH_SLOT;
    }
    if (kind == CALL_THROUGH_SLOT)
        *mpi_name = name_at(&module->mpi.slots, address);
    return kind;
}

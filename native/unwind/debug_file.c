#include "debug_file.h"

#include <elfutils/libdwelf.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_BUILD_ID_BYTES = 64 };

struct wanted {
    const char *kind, *link;
    const void *id;
    ssize_t id_bytes;
    GElf_Word checksum;
};

Elf *map_and_close(int fd)
{
    struct stat status;
    Elf *elf = NULL;
    if (fd < 0)
        return NULL;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (elf)
        elf_cntl(elf, ELF_C_FDDONE);
    close(fd);
    return elf;
}

/* CRC-32, as .gnu_debuglink has it. */
static uint32_t checksum_of(Elf *elf)
{
    size_t size = 0;
    const unsigned char *bytes = (const unsigned char *)elf_rawfile(elf, &size);
    uint32_t sum = ~0U;
    for (size_t i = 0; bytes && i < size; i++) {
        sum ^= bytes[i];
        for (int bit = 0; bit < 8; bit++)
            sum = sum >> 1 ^ (sum & 1 ? 0xedb88320U : 0);
    }
    return ~sum;
}

static bool is_wanted(Elf *elf, const struct wanted *wanted)
{
    const void *id;
    if (elf_kind(elf) != ELF_K_ELF)
        return false;
    if (wanted->id_bytes <= 0)
        return checksum_of(elf) == wanted->checksum;
    return dwelf_elf_gnu_build_id(elf, &id) == wanted->id_bytes &&
           !memcmp(id, wanted->id, (size_t)wanted->id_bytes);
}

static Elf *find_file(const struct wanted *wanted, debug_file_finder *find)
{
    char hex[2 * MAX_BUILD_ID_BYTES + 1] = "";
    for (ssize_t i = 0; i < wanted->id_bytes && i < MAX_BUILD_ID_BYTES; i++)
        (void)snprintf(hex + 2 * i, 3, "%02x", ((const unsigned char *)wanted->id)[i]);
    for (int fd; (fd = find(wanted->kind, hex, wanted->link ? wanted->link : "")) >= 0;) {
        Elf *elf = map_and_close(fd);
        if (is_wanted(elf, wanted))
            return elf;
        elf_end(elf);
    }
    return NULL;
}

/* Left to itself, libdw would open whatever path the file gives for its shared part. */
static bool attach_shared_part(struct debug_file *debug, debug_file_finder *find)
{
    struct wanted wanted = {.kind = "shared"};
    wanted.id_bytes = dwelf_dwarf_gnu_debugaltlink(debug->dwarf, &wanted.link, &wanted.id);
    if (wanted.id_bytes <= 0)
        return wanted.id_bytes == 0;
    debug->shared_elf = find_file(&wanted, find);
    if (debug->shared_elf)
        debug->shared_dwarf = dwarf_begin_elf(debug->shared_elf, DWARF_C_READ, NULL);
    if (debug->shared_dwarf)
        dwarf_setalt(debug->dwarf, debug->shared_dwarf);
    return debug->shared_dwarf != NULL;
}

void debug_file_init(struct debug_file *debug, Elf *module, debug_file_finder *find)
{
    struct wanted wanted = {.kind = "debug"};
    wanted.id_bytes = dwelf_elf_gnu_build_id(module, &wanted.id);
    wanted.link = dwelf_elf_gnu_debuglink(module, &wanted.checksum);
    *debug = (struct debug_file){.elf = find_file(&wanted, find)};
    debug->dwarf = dwarf_begin_elf(debug->elf ? debug->elf : module, DWARF_C_READ, NULL);
    if (debug->dwarf && !attach_shared_part(debug, find)) {
        dwarf_end(debug->dwarf);
        debug->dwarf = NULL;
    }
}

void debug_file_deinit(struct debug_file *debug)
{
    dwarf_end(debug->dwarf);
    dwarf_end(debug->shared_dwarf);
    elf_end(debug->shared_elf);
    elf_end(debug->elf);
}

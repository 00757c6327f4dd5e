#include "source.h"

#include "confine.h"
#include "elf_file.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEBUG_ROOT "/usr/lib/debug/"

enum { MAX_BUILD_ID_BYTES = 64, MAX_SCOPE_DEPTH = 64 };

struct source {
    Elf *elf, *debug_elf, *shared_elf;
    Dwarf *dwarf, *shared_dwarf;
    struct elf_function *functions;
    size_t count, capacity;
};

static Elf *map_and_close(int fd)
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

static Elf *open_by_build_id(const unsigned char *id, ssize_t length)
{
    char hex[2 * MAX_BUILD_ID_BYTES + 1];
    char path[sizeof hex + 64];
    if (length < 2 || length > MAX_BUILD_ID_BYTES)
        return NULL;
    for (ssize_t i = 0; i < length; i++)
        (void)snprintf(hex + 2 * i, 3, "%02x", id[i]);
    (void)snprintf(path, sizeof path, DEBUG_ROOT ".build-id/%.2s/%s.debug", hex, hex + 2);
    return map_and_close(open(path, O_RDONLY | O_NONBLOCK));
}

/* Left to itself, libdw would open whatever path the file gives for its shared (dwz) part. */
static bool attach_shared_part(struct source *source)
{
    const char *path;
    const void *id;
    ssize_t length = dwelf_dwarf_gnu_debugaltlink(source->dwarf, &path, &id);
    if (length <= 0)
        return length == 0;
    source->shared_elf = open_by_build_id(id, length);
    if (!source->shared_elf && !strncmp(path, DEBUG_ROOT, strlen(DEBUG_ROOT)) &&
        !strstr(path, ".."))
        source->shared_elf = map_and_close(open(path, O_RDONLY | O_NONBLOCK));
    if (source->shared_elf)
        source->shared_dwarf = dwarf_begin_elf(source->shared_elf, DWARF_C_READ, NULL);
    if (source->shared_dwarf)
        dwarf_setalt(source->dwarf, source->shared_dwarf);
    return source->shared_dwarf != NULL;
}

static void open_debug_information(struct source *source)
{
    const void *id = NULL;
    ssize_t length = dwelf_elf_gnu_build_id(source->elf, &id);
    source->debug_elf = open_by_build_id(id, length);
    source->dwarf =
        dwarf_begin_elf(source->debug_elf ? source->debug_elf : source->elf, DWARF_C_READ, NULL);
    if (source->dwarf && !attach_shared_part(source)) {
        dwarf_end(source->dwarf);
        source->dwarf = NULL;
    }
}

static void keep_function(const struct elf_function *function, void *context)
{
    struct source *source = context;
    if (function->size == 0)
        return;
    if (source->count == source->capacity) {
        source->capacity = 2 * source->capacity + 256;
        source->functions = must_resize(source->functions, source->capacity, sizeof *function);
    }
    source->functions[source->count++] = *function;
}

/* Among aliases, the one that people know sorts last: `read`, not `__libc_read`. */
static int by_address_then_preference(const void *left, const void *right)
{
    const struct elf_function *a = left;
    const struct elf_function *b = right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    if (a->global != b->global)
        return a->global - b->global;
    int underscores = (int)strspn(b->name, "_") - (int)strspn(a->name, "_");
    if (underscores)
        return underscores;
    int length = (int)strlen(b->name) - (int)strlen(a->name);
    return length ? length : strcmp(a->name, b->name);
}

struct source *source_open(int fd, bool with_lines)
{
    struct source *source = must_allocate(sizeof *source);
    source->elf = map_and_close(fd);
    if (!source->elf)
        return source;
    if (with_lines)
        open_debug_information(source);
    elf_each_function(source->elf, keep_function, source);
    elf_each_function(source->debug_elf, keep_function, source);
    if (source->count)
        qsort(source->functions, source->count, sizeof *source->functions,
              by_address_then_preference);
    return source;
}

void source_close(struct source *source)
{
    dwarf_end(source->dwarf);
    dwarf_end(source->shared_dwarf);
    elf_end(source->shared_elf);
    elf_end(source->debug_elf);
    elf_end(source->elf);
    free(source->functions);
    free(source);
}

/* Only a symbol whose size covers the address will do: a stripped file has gaps. */
static const struct elf_function *function_at(const struct source *source, uint64_t address)
{
    size_t low = 0;
    for (size_t high = source->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (source->functions[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct elf_function *function = low ? &source->functions[low - 1] : NULL;
    return function && address - function->address < function->size ? function : NULL;
}

static bool unit_at(Dwarf *dwarf, uint64_t address, Dwarf_Die *unit)
{
    if (dwarf_addrdie(dwarf, address, unit))
        return true;
    /* Clang writes no address index. */
    for (Dwarf_CU *next = NULL; dwarf_get_units(dwarf, next, &next, NULL, NULL, unit, NULL) == 0;)
        if (dwarf_haspc(unit, address) > 0)
            return true;
    return false;
}

/* Appends the functions around `address`, outermost first, and returns the new count. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_SCOPE_DEPTH
static int find_scopes(Dwarf_Die *parent, uint64_t address, int depth, Dwarf_Die *scopes, int count)
{
    Dwarf_Die child;
    if (depth == MAX_SCOPE_DEPTH || dwarf_child(parent, &child) != 0)
        return count;
    do {
        int tag = dwarf_tag(&child);
        bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
        if ((is_function || tag == DW_TAG_lexical_block) && dwarf_haspc(&child, address) > 0) {
            if (is_function)
                scopes[count++] = child;
            return find_scopes(&child, address, depth + 1, scopes, count);
        }
        /* These hold functions whose code lies outside their own. */
        if (tag == DW_TAG_namespace || tag == DW_TAG_module ||
            (tag == DW_TAG_subprogram && count == 0)) {
            int found = find_scopes(&child, address, depth + 1, scopes, count);
            if (found > count)
                return found;
        }
    } while (dwarf_siblingof(&child, &child) == 0);
    return count;
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) == 0 ? value : 0;
}

static bool is_system_header(const char *file)
{
    return file && (!strncmp(file, "/usr/include/", 13) || !strncmp(file, "/usr/lib/gcc/", 13) ||
                    strstr(file, "/include/c++/"));
}

static void add_debug_information(Dwarf_Die *unit, uint64_t address, bool whole_function,
                                  struct source_place *place)
{
    Dwarf_Line *line = dwarf_getsrc_die(unit, address);
    if (line && dwarf_lineno(line, &place->line) == 0)
        place->file = dwarf_linesrc(line, NULL, NULL);

    Dwarf_Die scopes[MAX_SCOPE_DEPTH];
    Dwarf_Files *files;
    int inner = find_scopes(unit, address, 0, scopes, 0) - 1;
    if (inner < 0 || dwarf_getsrcfiles(unit, &files, NULL) != 0)
        return;
    for (; inner > 0 && (whole_function || is_system_header(place->file)); inner--) {
        place->file = dwarf_filesrc(files, number_of(&scopes[inner], DW_AT_call_file), NULL, NULL);
        place->line = (int)number_of(&scopes[inner], DW_AT_call_line);
    }
    if (whole_function)
        dwarf_decl_line(&scopes[0], &place->line);

    /* A Fortran program's symbol is MAIN__, whatever its name. */
    if (inner > 0 || !place->function || !strcmp(place->function, "MAIN__")) {
        const char *name = text_of(&scopes[inner], DW_AT_linkage_name);
        if (!name || !strcmp(name, "MAIN__"))
            name = text_of(&scopes[inner], DW_AT_name);
        if (name)
            place->function = name;
    }
}

struct source_place source_find(struct source *source, uint64_t offset)
{
    struct source_place place = {0};
    uint64_t address;
    if (!elf_address_of(source->elf, offset, &address))
        return place;
    const struct elf_function *function = function_at(source, address);
    if (function)
        place.function = function->name;
    Dwarf_Die unit;
    if (source->dwarf && unit_at(source->dwarf, address, &unit))
        add_debug_information(&unit, address, function && function->address == address, &place);
    return place;
}

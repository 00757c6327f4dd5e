#include "mpi_names.h"

#include "confine.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { NAME_BYTES = 64, MAX_NAMES = 1 << 16 };

/* When several spellings share an address, the lowest wins. */
enum spelling { C_PROFILING, C_PUBLIC, FORTRAN_PROFILING, FORTRAN_PUBLIC, NOT_MPI };

struct named_range {
    uint64_t start, size;
    enum spelling spelling;
    char name[NAME_BYTES];
};

static bool cut_suffix(char *name, const char *suffix)
{
    size_t length = strlen(name);
    size_t cut = strlen(suffix);
    if (length <= cut || strcmp(name + length - cut, suffix) != 0)
        return false;
    name[length - cut] = '\0';
    return true;
}

static enum spelling fortran_name(const char *prefix, const char *rest, bool profiling, char *name)
{
    (void)snprintf(name, NAME_BYTES, "%s%c%s", prefix, toupper(*rest), rest + 1);
    if (!cut_suffix(name, "_") || strchr(rest, '.'))
        return NOT_MPI;
    cut_suffix(name, "_");
    bool large = cut_suffix(name, "_large");
    cut_suffix(name, "_f08ts");
    cut_suffix(name, "_f08");
    cut_suffix(name, "_cptr");
    /* Predefined callbacks, and the generic MPI_Sizeof, are not calls. */
    if (cut_suffix(name, "_fn") || strstr(name, "_fn_") || !strncmp(rest, "sizeof", 6))
        return NOT_MPI;
    if (large)
        memcpy(name + strlen(name), "_c", 3);
    return profiling ? FORTRAN_PROFILING : FORTRAN_PUBLIC;
}

static enum spelling c_name(const char *symbol, char *name)
{
    /* Open MPI's MPI_Finalize jumps here, and so leaves no frame of its own. */
    if (*symbol == 'o' && !strcmp(symbol, "ompi_mpi_finalize"))
        symbol = "PMPI_Finalize";
    bool profiling = tolower(*symbol) == 'p';
    symbol += profiling;
    if (strncasecmp(symbol, "mpi", 3) != 0 || strlen(symbol) >= NAME_BYTES)
        return NOT_MPI;
    bool extension = tolower(symbol[3]) == 'x';
    const char *rest = symbol + 3 + (extension || (profiling && symbol[3] == 'r'));
    if (*rest++ != '_')
        return NOT_MPI;
    if (*symbol == 'm' && islower(*rest))
        return fortran_name(extension ? "MPIX_" : "MPI_", rest, profiling, name);
    if (*symbol != 'M' || !isupper(*rest) || !strpbrk(rest, "abcdefghijklmnopqrstuvwxyz"))
        return NOT_MPI;
    /* MPI_Send.cold is a part of MPI_Send. */
    (void)snprintf(name, NAME_BYTES, "%.*s", (int)strcspn(symbol, ".@"), symbol);
    /* Open MPI's Fortran bindings have such names too. */
    if (!cut_suffix(name, "_f08"))
        cut_suffix(name, "_f");
    return profiling ? C_PROFILING : C_PUBLIC;
}

static void add(struct named_ranges *to, const char *symbol, uint64_t start, uint64_t size)
{
    struct named_range range = {.start = start, .size = size};
    range.spelling = c_name(symbol, range.name);
    if (range.spelling == NOT_MPI || to->count == MAX_NAMES)
        return;
    if (to->count == to->capacity) {
        to->capacity = 2 * to->capacity + 16;
        to->ranges = must_resize(to->ranges, to->capacity, sizeof range);
    }
    to->ranges[to->count++] = range;
}

static void add_function(const struct elf_function *function, void *ranges)
{
    add(ranges, function->name, function->address, function->size);
}

static void add_slots(struct named_ranges *slots, Elf *elf)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        GElf_Shdr symbols_header;
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA ||
            !gelf_getshdr(elf_getscn(elf, header.sh_link), &symbols_header))
            continue;
        Elf_Data *relocations = elf_getdata(section, NULL);
        Elf_Data *symbols = elf_getdata(elf_getscn(elf, header.sh_link), NULL);
        GElf_Rela relocation;
        for (int i = 0; gelf_getrela(relocations, i, &relocation); i++) {
            GElf_Sym symbol;
            int index = (int)GELF_R_SYM(relocation.r_info);
            if (!index || !gelf_getsym(symbols, index, &symbol))
                continue;
            const char *name = elf_strptr(elf, symbols_header.sh_link, symbol.st_name);
            if (name)
                add(slots, name, relocation.r_offset, 1);
        }
    }
}

static int by_start_then_spelling(const void *left, const void *right)
{
    const struct named_range *a = left;
    const struct named_range *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return a->spelling != b->spelling ? (int)a->spelling - (int)b->spelling
                                      : strcmp(a->name, b->name);
}

/* Sorts, and keeps one name for each address, of the spellings whose bits are in `wanted`. */
static void settle(struct named_ranges *all, unsigned wanted)
{
    size_t kept = 0;
    if (all->count)
        qsort(all->ranges, all->count, sizeof *all->ranges, by_start_then_spelling);
    for (size_t i = 0; i < all->count; i++)
        if ((wanted >> all->ranges[i].spelling & 1) &&
            (!kept || all->ranges[kept - 1].start != all->ranges[i].start))
            all->ranges[kept++] = all->ranges[i];
    all->count = kept;
}

void mpi_names_init(struct mpi_names *names, Elf *elf, bool is_executable)
{
    const unsigned profiling = 1U << C_PROFILING | 1U << FORTRAN_PROFILING;
    *names = (struct mpi_names){0};
    elf_each_function(elf, add_function, &names->functions);
    for (size_t i = 0; i < names->functions.count; i++) {
        const struct named_range *range = &names->functions.ranges[i];
        /* An ABI shim has the public names alone. */
        names->is_mpi |= (profiling >> range->spelling & 1) ||
                         (!is_executable && !strcmp(range->name, "MPI_Comm_rank"));
    }
    settle(&names->functions, names->is_mpi && !is_executable ? ~0U : profiling);
    add_slots(&names->slots, elf);
    settle(&names->slots, ~0U);
}

void mpi_names_deinit(struct mpi_names *names)
{
    free(names->functions.ranges);
    free(names->slots.ranges);
}

static int compare_with_range(const void *address, const void *element)
{
    const struct named_range *range = element;
    uint64_t wanted = *(const uint64_t *)address;
    return wanted < range->start ? -1 : wanted - range->start >= range->size;
}

const char *name_at(const struct named_ranges *ranges, uint64_t address)
{
    if (!ranges->count)
        return NULL;
    const struct named_range *range =
        bsearch(&address, ranges->ranges, ranges->count, sizeof *range, compare_with_range);
    return range ? range->name : NULL;
}

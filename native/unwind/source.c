#include "source.h"

#include "call_scan.h"
#include "confine.h"
#include "elf_file.h"
#include "scopes.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

/* A wrapper's second call is for an error or a timer. Unoptimised Fortran needs the bytes. */
enum { WRAPPER_BYTES = 640, WRAPPER_CALLS = 2, CALLERS_COMPARED = 8 };
enum { STUB_ALIGNMENT = 8 };

enum verdict { UNJUDGED, WRAPPER, NO_WRAPPER };

struct source {
    Elf *elf;
    struct debug_file debug;
    struct scopes *units;
    struct elf_function *functions;
    size_t count, capacity;
    unsigned char *verdicts; /* for each of `functions` */
    bool main_has_lines;
};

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

static struct source_frame line_at(const struct source *source, uint64_t address, Dwarf_Die *unit)
{
    struct source_frame frame = {0};
    if (!source->debug.dwarf || !unit_at(source->debug.dwarf, address, unit))
        return frame;
    Dwarf_Line *line = dwarf_getsrc_die(unit, address);
    if (line && dwarf_lineno(line, &frame.line) == 0)
        frame.file = dwarf_linesrc(line, NULL, NULL);
    return frame;
}

struct source *source_open(int fd, debug_file_finder *find)
{
    struct source *source = must_allocate(sizeof *source);
    source->elf = map_and_close(fd);
    if (!source->elf)
        return source;
    if (find)
        debug_file_init(&source->debug, source->elf, find);
    elf_each_function(source->elf, keep_function, source);
    elf_each_function(source->debug.elf, keep_function, source);
    if (source->count)
        qsort(source->functions, source->count, sizeof *source->functions,
              by_address_then_preference);
    source->verdicts = must_allocate(source->count);
    Dwarf_Die unit;
    for (size_t i = 0; i < source->count; i++)
        if (!strcmp(source->functions[i].name, "main"))
            source->main_has_lines = line_at(source, source->functions[i].address, &unit).file;
    return source;
}

void source_close(struct source *source)
{
    scopes_free(source->units);
    debug_file_deinit(&source->debug);
    elf_end(source->elf);
    free(source->functions);
    free(source->verdicts);
    free(source);
}

bool source_main_has_lines(const struct source *source)
{
    return source->main_has_lines;
}

/* Unrolling and inlining make several instructions of one call, so lines count where known. */
static bool has_several_callers(const struct source *source, uint64_t address)
{
    uint64_t callers[CALLERS_COMPARED];
    Dwarf_Die unit;
    int count = calls_to(source->elf, address, callers, CALLERS_COMPARED);
    for (int i = 1; i < count; i++) {
        int line = line_at(source, callers[i], &unit).line;
        if (line ? line != line_at(source, callers[0], &unit).line
                 : function_at(source, callers[i]) != function_at(source, callers[0]))
            return true;
    }
    return false;
}

static bool is_wrapper(struct source *source, const struct elf_function *function)
{
    unsigned char *verdict = &source->verdicts[function - source->functions];
    uint64_t start = function->address;
    if (*verdict == UNJUDGED) {
        int calls = function->size <= WRAPPER_BYTES
                        ? calls_between(source->elf, start, start + function->size)
                        : 0;
        bool is_thin = calls > 0 && calls <= WRAPPER_CALLS;
        *verdict = is_thin && has_several_callers(source, start) ? WRAPPER : NO_WRAPPER;
    }
    return *verdict == WRAPPER;
}

static bool is_inlined_wrapper(const struct source *source, struct scopes *unit, Dwarf_Die *copy)
{
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    uint64_t bytes = 0;
    int calls = 0;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(copy, at, &base, &start, &end)) > 0;) {
        if (end - start > WRAPPER_BYTES - bytes)
            return false;
        bytes += end - start;
        calls += calls_between(source->elf, start, end);
    }
    return calls > 0 && calls <= WRAPPER_CALLS && scopes_inline_elsewhere(unit, copy);
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

/* A Fortran program has the same symbol whatever its name. */
static bool is_telling(const char *symbol)
{
    return symbol && strcmp(symbol, "MAIN__") != 0 && strcmp(symbol, "MAIN_") != 0 &&
           strcmp(symbol, "_QQmain") != 0;
}

static const char *name_of(Dwarf_Die *scope, const char *symbol)
{
    if (is_telling(symbol))
        return symbol;
    const char *name = text_of(scope, DW_AT_linkage_name);
    if (!is_telling(name))
        name = text_of(scope, DW_AT_name);
    return name ? name : symbol;
}

int source_find(struct source *source, uint64_t offset,
                struct source_frame frames[static MAX_INLINED_FRAMES])
{
    uint64_t address;
    if (!elf_address_of(source->elf, offset, &address))
        return 0;
    const struct elf_function *function = function_at(source, address);
    bool is_whole = function && function->address == address;
    Dwarf_Die unit;
    struct source_frame frame = line_at(source, address, &unit);
    frame.function = function ? function->name : NULL;

    Dwarf_Die around[MAX_INLINED_FRAMES];
    Dwarf_Files *files;
    int count = 0;
    struct scopes *scopes = frame.file ? scopes_of_unit(&source->units, &unit) : NULL;
    int depth = scopes ? scopes_at(scopes, address, around, MAX_INLINED_FRAMES) : 0;
    if (depth > 0 && dwarf_getsrcfiles(&unit, &files, NULL) == 0) {
        for (Dwarf_Die *copy = &around[depth - 1]; copy > around; copy--) {
            if (!is_whole)
                frames[count++] = (struct source_frame){name_of(copy, NULL), frame.file, frame.line,
                                                        is_inlined_wrapper(source, scopes, copy)};
            frame.file = dwarf_filesrc(files, scope_number(copy, DW_AT_call_file), NULL, NULL);
            frame.line = (int)scope_number(copy, DW_AT_call_line);
        }
        if (is_whole)
            dwarf_decl_line(around, &frame.line);
        frame.function = name_of(around, frame.function);
    }
    frame.is_wrapper = function && is_wrapper(source, function);
    frames[count++] = frame;
    return count;
}

/* A jump into the middle of a function is none, and one to `name.cold` stays in the function. */
static bool is_tail_call(const struct source *source, const struct elf_function *from,
                         uint64_t target)
{
    const struct elf_function *to = function_at(source, target);
    size_t length = strcspn(from->name, ".");
    if (!to)
        return target % STUB_ALIGNMENT == 0;
    return to->address == target &&
           (strcspn(to->name, ".") != length || strncmp(to->name, from->name, length) != 0);
}

int source_tail_calls(const struct source *source, uint64_t offset,
                      uint64_t jumps[static MAX_TAIL_CALLS])
{
    int count = 0;
    uint64_t callee;
    if (!elf_address_of(source->elf, offset, &callee) ||
        !call_ending_at(source->elf, callee, &callee))
        return 0;
    while (count < MAX_TAIL_CALLS) {
        const struct elf_function *function = function_at(source, callee);
        if (!function || function->address != callee)
            break;
        int found = 0;
        uint64_t start = callee;
        uint64_t jump = 0;
        uint64_t end = start + function->size;
        for (uint64_t at = start, target; next_jump_out(source->elf, start, end, &at, &target);
             at++)
            if (is_tail_call(source, function, target) && !found++) {
                jump = at + 1;
                callee = target;
            }
        if (!found || !elf_offset_of(source->elf, found == 1 ? jump : start, &jumps[count]))
            break;
        count++;
        if (found > 1)
            break;
    }
    return count;
}

#include "scopes.h"

#include "confine.h"

#include <dwarf.h>
#include <stdlib.h>

enum { MAX_DEPTH = 128 };

struct function_range {
    Dwarf_Addr start, end;
    Dwarf_Die function;
};

struct inlined_copy {
    const void *origin;
    Dwarf_Word call_line;
};

struct scopes {
    struct scopes *next;
    const void *unit;
    struct function_range *ranges;
    struct inlined_copy *copies;
    size_t range_count, copy_count;
};

Dwarf_Word scope_number(Dwarf_Die *scope, unsigned attribute)
{
    Dwarf_Attribute found;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr(scope, attribute, &found), &value) == 0 ? value : 0;
}

static struct inlined_copy copy_of(Dwarf_Die *scope)
{
    Dwarf_Attribute found;
    Dwarf_Die origin;
    bool is_known = dwarf_formref_die(dwarf_attr(scope, DW_AT_abstract_origin, &found), &origin);
    return (struct inlined_copy){is_known ? origin.addr : NULL,
                                 scope_number(scope, DW_AT_call_line)};
}

static void *with_room(void *array, size_t count, size_t item_bytes)
{
    return count & (count - 1) ? array : must_resize(array, 2 * count, item_bytes);
}

static void add_function(struct scopes *scopes, Dwarf_Die *function)
{
    struct function_range range = {.function = *function};
    Dwarf_Addr base;
    for (ptrdiff_t at = 0;
         (at = dwarf_ranges(function, at, &base, &range.start, &range.end)) > 0;) {
        /* The linker leaves a function that it discarded at address 0. */
        if (!range.start)
            continue;
        scopes->ranges = with_room(scopes->ranges, scopes->range_count, sizeof range);
        scopes->ranges[scopes->range_count++] = range;
    }
}

/* Namespaces, modules, classes and other functions can all hold a function. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static void add_children(struct scopes *scopes, Dwarf_Die *parent, int depth)
{
    Dwarf_Die child;
    if (depth == MAX_DEPTH || dwarf_child(parent, &child) != 0)
        return;
    do {
        if (dwarf_tag(&child) == DW_TAG_subprogram)
            add_function(scopes, &child);
        if (dwarf_tag(&child) == DW_TAG_inlined_subroutine) {
            scopes->copies = with_room(scopes->copies, scopes->copy_count, sizeof *scopes->copies);
            scopes->copies[scopes->copy_count++] = copy_of(&child);
        }
        add_children(scopes, &child, depth + 1);
    } while (dwarf_siblingof(&child, &child) == 0);
}

struct scopes *scopes_of_unit(struct scopes **all, Dwarf_Die *unit)
{
    for (struct scopes *scopes = *all; scopes; scopes = scopes->next)
        if (scopes->unit == unit->addr)
            return scopes;
    struct scopes *scopes = must_allocate(sizeof *scopes);
    *scopes = (struct scopes){.next = *all, .unit = unit->addr};
    add_children(scopes, unit, 0);
    *all = scopes;
    return scopes;
}

void scopes_free(struct scopes *all)
{
    while (all) {
        struct scopes *next = all->next;
        free(all->ranges);
        free(all->copies);
        free(all);
        all = next;
    }
}

/* Moves `scope` to its block or inlined function that holds `address`. */
static bool step_inwards(Dwarf_Die *scope, uint64_t address)
{
    for (int end = dwarf_child(scope, scope); !end; end = dwarf_siblingof(scope, scope)) {
        int tag = dwarf_tag(scope);
        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
            dwarf_haspc(scope, address) > 0)
            return true;
    }
    return false;
}

int scopes_at(struct scopes *scopes, uint64_t address, Dwarf_Die *found, int room)
{
    int count = 0;
    for (size_t i = 0; i < scopes->range_count && !count; i++)
        if (scopes->ranges[i].start <= address && address < scopes->ranges[i].end)
            found[count++] = scopes->ranges[i].function;
    if (!count)
        return 0;
    for (Dwarf_Die scope = found[0]; count < room && step_inwards(&scope, address);)
        if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
            found[count++] = scope;
    return count;
}

bool scopes_inline_elsewhere(struct scopes *scopes, Dwarf_Die *copy)
{
    struct inlined_copy own = copy_of(copy);
    for (size_t i = 0; own.origin && i < scopes->copy_count; i++)
        if (scopes->copies[i].origin == own.origin && scopes->copies[i].call_line != own.call_line)
            return true;
    return false;
}

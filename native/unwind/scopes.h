/* The functions that debug information places around an address. */
#ifndef MPITRACE_SCOPES_H
#define MPITRACE_SCOPES_H

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

/* One compilation unit's functions and their inlined copies. */
struct scopes;

/* Reads `unit` once, and keeps it in `*all`, which starts as NULL. */
struct scopes *scopes_of_unit(struct scopes **all, Dwarf_Die *unit);
void scopes_free(struct scopes *all);

/* Gives at most `room` functions, outermost first, and returns how many. */
int scopes_at(struct scopes *scopes, uint64_t address, Dwarf_Die *found, int room);

/* Whether the unit inlines the same function as `copy` at another line too. */
bool scopes_inline_elsewhere(struct scopes *scopes, Dwarf_Die *copy);

Dwarf_Word scope_number(Dwarf_Die *scope, unsigned attribute);

#endif

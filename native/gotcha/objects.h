/* The loaded objects, and what their references mean. Use it only under the loader's lock. */
#ifndef MPITRACE_OBJECTS_H
#define MPITRACE_OBJECTS_H

#include "image.h"
#include "interpose.h"

struct object {
    struct interpose_object public;
    struct object *next;
    struct image image;
    const void *return_point;
    struct reference *references; /* those that a layer has wanted, in the order of relocation */
    unsigned long interest_scanned;
};

/* In the order of loading, so the main program comes first. */
extern struct object *objects;

/* Changes whenever the list does. */
extern unsigned long objects_epoch;

/* Brings the list up to date. Calls `dropping` before it frees an object. */
bool objects_update(void (*dropping)(struct object *));

struct object *objects_at(const void *address);

/* What the loader would bind a PLT slot of `referrer` for `symbol` to, or NULL. */
void *objects_resolve(const struct object *referrer, const Elf64_Sym *symbol);

/* The function `name` in the global scope, or else in the first object that has it, or NULL. */
void *objects_default_function(const char *name);

/* Whether `name`, which was found at `address`, is a function with the usual convention. */
bool objects_is_function(const char *name, const void *address);

/* If `address` is the main program's PLT entry that stands for `name`, the function behind it.
 * Otherwise `address`. */
void *objects_past_plt(const char *name, void *address);

#endif

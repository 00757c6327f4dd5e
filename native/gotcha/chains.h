/* The layers that want each name, and the chain of calls that they make. Use it only under the
 * loader's lock. */
#ifndef MPITRACE_CHAINS_H
#define MPITRACE_CHAINS_H

#include "objects.h"

/* Never freed. */
struct chain {
    struct chain *next, *next_in_bucket;
    struct member *innermost;
    unsigned long revision; /* changes when a reference might be routed differently */
    unsigned long aimed_revision, aimed_epoch;
    void *definition; /* the default one, kept for layers that have `aim` */
    bool definition_given;
    char name[];
};

/* Which layers a reference already passes through, beneath another tool. */
struct buried {
    unsigned long serial; /* the layers up to this one */
    bool reclaim;         /* whether those that reclaim are applied again */
};

/* Changes when names that no layer wanted may have become wanted. */
extern unsigned long chains_interest;

/* Set when memory runs out, and when references need another update. The caller clears them. */
extern bool chains_failed, chains_changed;

void chains_add(struct interpose_layer *layer);
void chains_reconsider(struct interpose_layer *layer);

/* Takes in the layers that were added, removed or reconsidered, and runs their `loaded` and `aim`
 * callbacks. Changes wait for this, so that a callback may make them. */
void chains_update(void);

void chains_notify_unloaded(const struct object *object);

/* The chain for `name`, or NULL if no layer has wanted it. */
struct chain *chains_find(const char *name);

bool chain_accepts(const struct chain *chain, const struct object *referrer);

/* Where a call from `referrer` to `target` should go. Sets `*newest`, if given, to the serial
 * number of the newest layer that the call then passes through. */
void *chain_route(struct chain *chain, const struct object *referrer, void *target,
                  struct buried buried, unsigned long *newest);

/* As chain_route, for an address that the program can see. It stays as it is wherever that will do,
 * so that pointers to one function compare equal. */
void *chain_route_pointer(struct chain *chain, const struct object *referrer, void *address,
                          struct buried buried, unsigned long *newest);

#endif

/* One tool's wrapper for one name: what a gotcha_wrappee_handle_t points to. Use it only under the
 * loader's lock. */
#ifndef MPITRACE_BINDING_H
#define MPITRACE_BINDING_H

#include "filter.h"

/* Never freed, so that handles stay valid. */
struct binding {
    struct interpose_layer layer;
    struct binding *next; /* of the same tool */
    void *wrapper;
    void *_Atomic wrappee; /* for the default definition */
    struct grant *grants;  /* the filters of the wraps that are in effect */
    struct route *routes;
    char name[];
};

/* Adds a layer that as yet accepts no caller. NULL if memory has run out. */
struct binding *binding_new(const char *name, void *wrapper, int priority);

/* Also redirects the callers that `filter` accepts. False if memory has run out. */
bool binding_grant(struct binding *binding, struct filter *filter);

/* Redirects no caller any more. */
void binding_revoke(struct binding *binding);

#endif

/* Whether the call before a return address can have led to the function that was found inside it.
 */
#ifndef MPITRACE_LINK_H
#define MPITRACE_LINK_H

#include "walk.h"

/* From the worst to the best. */
enum link {
    LINK_NONE,     /* there is no call */
    LINK_UNLIKELY, /* it calls another function */
    LINK_POSSIBLE, /* it calls through a pointer, or a function that may end by jumping there */
    LINK_PROVEN,
};

/* How a call that returns to `address` was made; `*callee` is set for a direct one. */
enum call_kind call_before(struct process *process, uint64_t address, struct frame *callee);

/* Where a caller's call goes, or 0 if it goes through a pointer. */
uint64_t call_target(struct process *process, const struct frame *caller);

/* From the walk's frame at `index` to the next one inwards. */
enum link link_at(const struct walk *walk, struct process *process, int index);

#endif

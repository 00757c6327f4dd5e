/* Whose calls a wrap redirects. Use it only under the loader's lock. */
#ifndef MPITRACE_FILTER_H
#define MPITRACE_FILTER_H

#include "interpose.h"

struct filter;

/* The process-wide filter as it is now. Never freed. NULL if memory has run out. */
struct filter *filter_capture(void);

bool filter_accepts(struct filter *filter, const struct interpose_object *object);

#endif

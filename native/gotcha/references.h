/* Finds and rewrites an object's references. Use it only under the loader's lock. */
#ifndef MPITRACE_REFERENCES_H
#define MPITRACE_REFERENCES_H

#include "objects.h"

/* Points each reference at its chain. False if one could not be recorded or written. */
bool references_update(struct object *object);

void references_free(struct object *object);

#endif

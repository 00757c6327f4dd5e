/* Acting as the user of a traced process. */
#ifndef MPITRACE_OWNER_H
#define MPITRACE_OWNER_H

#include <stdbool.h>
#include <sys/types.h>

/* Root becomes that user, for good. It keeps the right to read memory, which Yama denies to a
 * sibling. Anyone else stays who they are. */
bool become_owner(pid_t pid);

#endif

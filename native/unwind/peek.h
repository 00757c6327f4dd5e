/* Unwinds a thread that is asleep or stopped, from /proc, without touching it. */
#ifndef MPITRACE_PEEK_H
#define MPITRACE_PEEK_H

#include "walk.h"

enum { SYSCALL_ARGUMENTS = 6, NO_SYSCALL = -1 };

struct blocked_call {
    long number;
    uint64_t arguments[SYSCALL_ARGUMENTS];
};

/* False, with nothing changed, if the thread is runnable or woke meanwhile. */
bool peek(struct walk *walk, struct blocked_call *call, struct process *process, pid_t tid);

/* Also gives what it unwound. The copy of the stack lasts until the next peek. */
bool peek_capture(struct walk *walk, struct blocked_call *call, struct process *process, pid_t tid,
                  struct capture *capture);

#endif

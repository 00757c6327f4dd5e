/* Captures a thread that is asleep or stopped, from /proc, without touching it. */
#ifndef MPITRACE_PEEK_H
#define MPITRACE_PEEK_H

#include "machine.h"

enum { SYSCALL_ARGUMENTS = 6, NO_SYSCALL = -1 };

struct blocked_call {
    long number;
    uint64_t arguments[SYSCALL_ARGUMENTS];
};

/* False if the thread is runnable, or woke meanwhile. Of the registers, only the program counter
 * and the stack pointer are known. */
bool peek(pid_t pid, pid_t tid, struct capture *capture, struct blocked_call *call,
          unsigned char *buffer, size_t bytes);

#endif

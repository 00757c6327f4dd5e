/* Captures threads by stopping each for a moment with ptrace. This is the last resort. */
#ifndef MPITRACE_PAUSE_H
#define MPITRACE_PAUSE_H

#include "awake.h"
#include "machine.h"

struct pause {
    /* Set by the caller. */
    unsigned char *buffer;
    size_t buffer_bytes;
    pid_t pid, tid;
    struct awake *awake;
    /* 0 if there is a capture; EAGAIN if a stop was not shown to be harmless; ETIMEDOUT if the
     * thread did not stop in time; else ptrace's errno. */
    int error;
    struct capture capture;
    int64_t length; /* no shorter than the real pause */
};

/* Stops only threads that job control has stopped already, or that awake.h allows. Asks them all,
 * since one may have to wait for a CPU first, and releases each as soon as it has stopped. On
 * return, or if this process is killed, none is traced, none has lost a signal, and only those are
 * stopped that job control had stopped. */
void pause_threads(struct pause *pauses, size_t count, int64_t deadline);

/* From now on no thread is stopped: each pause gives ETIMEDOUT, and `may_trace` is false. */
void forbid_pauses(void);

/* Whether ptrace would be allowed, found out without using it. */
bool may_trace(pid_t pid);

/* Asks the scheduler to run this process promptly when it wakes. */
void prefer_low_latency(void);

#endif

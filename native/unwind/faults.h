/* Samples a thread's page faults, for as long as it has many. CPU-clock samples cannot tell a fault
 * from the code that took it, and without privilege they miss the kernel altogether. */
#ifndef MPITRACE_FAULTS_H
#define MPITRACE_FAULTS_H

#include "ring.h"

struct faults {
    struct ring ring;
    int64_t period; /* the faults that a sample stands for */
    uint64_t counted;
    int64_t counted_at;
};

/* Opens or closes the ring, so that samples come about `interval` nanoseconds apart. Call it now
 * and then, after emptying the ring. With `is_prompt`, each sample rings the bell. */
void faults_fit(struct faults *faults, pid_t pid, int64_t interval, bool is_prompt);

#endif

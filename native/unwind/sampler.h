/* Samples many ranks, within one limit on the rate for all of them. */
#ifndef MPITRACE_SAMPLER_H
#define MPITRACE_SAMPLER_H

#include <stdint.h>
#include <sys/types.h>

/* Returns 0 or an errno. */
int sampler_add(pid_t pid, uint64_t start_ticks);
void sampler_remove(pid_t pid);

void sampler_limit(double samples_per_second);

/* Takes "PID ADDRESS...": the return addresses that return probes may have replaced. */
void sampler_set_hidden_returns(char *request);

/* Call it as soon as `ring_bell` rings. */
void sampler_answer_bell(void);

/* Does what is due, and returns when it next wants to be called. `woke_at` is when this process
 * last took a CPU, perhaps from a rank. */
int64_t sampler_run(int64_t woke_at);

/* Writes every thread's tally, and for each rank "rank PID METHOD SAMPLES PAUSED_NS ERRNO
 * LACKS_PYTHON". The errno is that of a refused pause. */
void sampler_drain(void);

#endif

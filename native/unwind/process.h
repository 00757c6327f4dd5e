/* A traced process: its threads, and the code that it maps. */
#ifndef MPITRACE_PROCESS_H
#define MPITRACE_PROCESS_H

#include "module.h"

enum { MAX_THREADS = 1024 };

#define MICROSECOND 1000LL
#define MILLISECOND 1000000LL
#define SECOND 1000000000LL

/* Nanoseconds on the monotonic clock. */
int64_t now(void);

static inline uint64_t hash_word(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 29;
}

struct mapping {
    uint64_t start, end, offset, inode;
    char *path;
    bool opened;
    struct module *module; /* NULL for generated code, and for a file out of reach */
};

struct process {
    pid_t pid;
    uint64_t start_ticks;
    int memory; /* for memory_read; borrowed */
    struct mapping *mappings;
    size_t mapping_count;
    int64_t next_reading;
    struct module **modules; /* all that were ever opened, so that tallies can point into them */
    size_t module_count;
    uint64_t *hidden_returns; /* the return addresses that return probes may have replaced */
    size_t hidden_count;
    struct python *python; /* see python.h */
    int64_t python_sought_at;
};

struct thread_status {
    char state;
    int cpu;                                       /* the one that it last ran on */
    uint64_t cpu_ticks, system_ticks, start_ticks; /* the first includes the second */
    uint64_t minor_faults;
};

/* Returns 0, or an errno: ESRCH if the PID is no longer that process. Deinit it either way. */
int process_init(struct process *process, pid_t pid, uint64_t start_ticks);
void process_deinit(struct process *process);

bool process_is_alive(const struct process *process);

/* Returns how many bytes it could read. */
static inline size_t process_read(const struct process *process, pid_t tid, uint64_t address,
                                  void *buffer, size_t bytes)
{
    return memory_read(process->memory, tid, address, buffer, bytes);
}

/* Fills `tids`, which holds MAX_THREADS. Returns 0 once the process has gone. */
size_t process_threads(const struct process *process, pid_t *tids);

bool thread_status(pid_t pid, pid_t tid, struct thread_status *status);

/* Reads /proc/PID/task/TID/NAME as a string. */
bool thread_file(pid_t pid, pid_t tid, const char *name, char *text, size_t bytes);

/* The executable mapping around `address`, or NULL; valid until the next `process_refresh`. */
const struct mapping *process_mapping(struct process *process, uint64_t address);

/* Reads the mappings again, unless that was done a moment ago. Returns whether it did. */
bool process_refresh(struct process *process);

#endif

/* Reads the Python stack of a thread that keeps running. All that it reads is untrusted. */
#ifndef MPITRACE_PYTHON_H
#define MPITRACE_PYTHON_H

#include "python_code.h"

enum { MAX_PYTHON_FRAMES = 200, KNOWN_PYTHON_THREADS = 32 };

/* A process's interpreter. */
struct python {
    struct python_layout layout;
    struct python_code code;
    const struct module *host; /* the file that holds it */
    bool is_embedded;          /* in a program that has code of its own in that file */
    struct module places;      /* stands for a file, in which an offset is an index of a place */
    uint32_t announced;
    bool has_started, has_failed, has_worked;
    int64_t next_start_check;
    struct python_thread {
        pid_t tid, own_tid; /* the second as the process's PID namespace has it */
        uint64_t state;
    } threads[KNOWN_PYTHON_THREADS];
};

struct python_stack {
    struct python_frame {
        struct python_instruction *instruction;
        bool is_entry;           /* C code called it, so it and its callees have a native frame */
    } frames[MAX_PYTHON_FRAMES]; /* innermost first */
    int count;
    bool is_whole;
};

/* NULL until the process starts an interpreter. One is sought once per reading of its maps. */
struct python *python_of(struct process *process);

/* False if the thread runs no Python code, or if that cannot be read just now. */
bool python_read(struct python_stack *stack, struct process *process, pid_t tid);

/* For a frame whose module has `python` set. */
const struct python_place *python_place(const struct module *module, uint64_t offset);

/* Whether it was seen to run Python code, of which nothing could ever be read. */
bool python_is_unreadable(const struct process *process);

/* Sends "python MODULE OFFSET LINE FUNCTION FILE" for each new place, if the module stands for
 * Python code. Call it between lines. */
void python_announce(const struct module *module);

/* Writes "forget NUMBER" to the channel if it has announced places. */
void python_release(struct python *python);

#endif

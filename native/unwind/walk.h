/* Unwinds a captured stack, and says what the thread was doing. */
#ifndef MPITRACE_WALK_H
#define MPITRACE_WALK_H

#include "process.h"

enum { MAX_FRAMES = 512, MAX_TWINS = 15 };

struct frame {
    struct module *module; /* NULL for generated code, the kernel's probe page, and a gap */
    uint64_t offset;       /* in a caller's frame, of the last byte of its call */
    const char *mpi_name, *mpi_callee;
    uint64_t address; /* of that byte in the process */
    uint64_t stack_pointer;
    bool is_live; /* it was not found in the copy of the stack */
};

/* Behind a return probe, one function's calls to one MPI function cannot be told apart. */
struct twins {
    int index; /* of the frame that has one of them */
    int count;
    uint64_t offsets[MAX_TWINS]; /* of the others */
};

enum walk_end {
    WALK_COMPLETE,
    WALK_RETURN_PROBE, /* the kernel holds the next return address */
    WALK_TRUNCATED,    /* the copy was too short; a callback that fills it counts as outside MPI */
    WALK_LOST,
};

struct walk {
    struct frame frames[MAX_FRAMES]; /* innermost first; a deeper stack has a gap */
    int count;
    enum walk_end end;
    bool guessed; /* a frame pointer that was not captured was found by searching the stack */
    struct twins twins;
};

void walk_stack(struct walk *walk, struct process *process, const struct capture *capture);

/* The frames are indexes into the walk, or -1. */
struct activity {
    bool known;        /* false if the thread may or may not be in MPI */
    const char *call;  /* the outermost MPI call, or NULL */
    int program_frame; /* the call's site; without a call, the program's innermost frame */
};

struct activity walk_activity(const struct walk *walk);

/* The MPI function that a frame is in, or NULL. */
const char *walk_call_at(const struct walk *walk, int index);

#endif

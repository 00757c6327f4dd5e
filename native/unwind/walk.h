/* Unwinds a captured stack, and says what the thread was doing. */
#ifndef MPITRACE_WALK_H
#define MPITRACE_WALK_H

#include "process.h"

enum { MAX_FRAMES = 512 };

struct frame {
    struct module *module; /* NULL for generated code and for the kernel's probe page */
    uint64_t offset;       /* in a caller's frame, of the last byte of its call */
    const char *mpi_name, *mpi_callee;
};

enum walk_end {
    WALK_COMPLETE,
    WALK_RETURN_PROBE, /* the kernel holds the next return address */
    WALK_TRUNCATED,    /* the copy was too short; a callback that fills it counts as outside MPI */
    WALK_LOST,
};

struct walk {
    struct frame frames[MAX_FRAMES]; /* innermost first */
    int count;
    enum walk_end end;
    bool guessed; /* a frame pointer that was not captured was found by searching the stack */
};

void walk_stack(struct walk *walk, struct process *process, const struct capture *capture);

/* The frames are indexes into the walk, or -1. */
struct activity {
    bool known;        /* false if the thread may or may not be in MPI */
    bool wants_more;   /* a longer copy of the stack could change the answer */
    const char *call;  /* the outermost MPI call, or NULL */
    int program_frame; /* the call's site; without a call, the program's innermost frame */
};

struct activity walk_activity(const struct walk *walk);

#endif

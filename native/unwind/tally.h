/* Where one thread's time went since the last drain. */
#ifndef MPITRACE_TALLY_H
#define MPITRACE_TALLY_H

#include "walk.h"

enum { MAX_PLACES = 256 };

/* Without a module, it stands for frames that are left out. */
struct place {
    struct module *module;
    uint64_t offset;
};

/* Innermost first: from the caller of the MPI function, or else from the code that ran. It has no
 * places if it has no frame of the program's. */
struct path {
    const char *call;
    int count;
    int program_place; /* as an activity's program frame */
};

/* All that is kept of a stack. */
struct observation {
    bool known;
    struct path path;
    struct twins twins; /* its index is into the places */
    struct place places[MAX_PLACES];
};

struct tally {
    struct entry *entries;
    size_t count, latest, latest_call; /* the last two are 1 + an index, or 0 */
};

void observation_init(struct observation *observation, const struct walk *walk,
                      const struct activity *activity);

/* Ignores an observation that is not known: that time stays unobserved. */
void tally_add(struct tally *tally, const struct observation *observation, int64_t nanoseconds);

/* Empties it onto the channel, if it holds anything:
 *
 *   thread PID TID LATEST LATEST_CALL
 *   time NANOSECONDS CALL PROGRAM_PLACE FUNCTION PLACES      for each entry
 *
 * FUNCTION is the offset at which the program's function starts. PLACES is a list of MODULE:OFFSET
 * with spaces between, where module 0 marks frames that are left out.
 */
void tally_drain(struct tally *tally, pid_t pid, pid_t tid);

void tally_deinit(struct tally *tally);

#endif

/* Where one thread's time went since the last drain. */
#ifndef MPITRACE_TALLY_H
#define MPITRACE_TALLY_H

#include "walk.h"

/* All that is kept of a stack. */
struct observation {
    bool known;
    const char *call;
    struct module *module; /* of the program's frame, or NULL */
    uint64_t site, function;
};

struct tally {
    struct entry *entries;
    size_t count, latest, latest_call; /* the last two are 1 + an index, or 0 */
};

struct observation observation_of(const struct walk *walk, const struct activity *activity);

/* Ignores an observation that is not known: that time stays unobserved. */
void tally_add(struct tally *tally, const struct observation *observation, int64_t nanoseconds);

/* Empties it onto the channel, if it holds anything:
 *
 *   thread PID TID LATEST LATEST_CALL
 *   time NANOSECONDS CALL MODULE SITE FUNCTION      for each entry
 */
void tally_drain(struct tally *tally, pid_t pid, pid_t tid);

void tally_deinit(struct tally *tally);

#endif

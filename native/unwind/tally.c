#include "tally.h"

#include "channel.h"
#include "confine.h"

#include <inttypes.h>
#include <stdlib.h>

/* Past MAX_PLACES, new places are not told apart. Past MAX_ENTRIES, time in new entries is
 * unobserved. */
enum { MAX_PLACES = 2048, MAX_ENTRIES = 4096 };

struct entry {
    struct observation observation;
    int64_t nanoseconds;
};

struct observation observation_of(const struct walk *walk, const struct activity *activity)
{
    struct observation observation = {.known = activity->known, .call = activity->call};
    if (activity->program_frame >= 0) {
        const struct frame *frame = &walk->frames[activity->program_frame];
        observation.module = frame->module;
        observation.site = activity->call ? frame->offset : 0;
        observation.function = module_function_start(frame->module, frame->offset);
    }
    return observation;
}

static size_t find(const struct tally *tally, const struct observation *wanted)
{
    size_t i = 0;
    for (; i < tally->count; i++) {
        const struct observation *seen = &tally->entries[i].observation;
        if (seen->function == wanted->function && seen->site == wanted->site &&
            seen->call == wanted->call && seen->module == wanted->module)
            break;
    }
    return i;
}

void tally_add(struct tally *tally, const struct observation *observation, int64_t nanoseconds)
{
    if (!observation->known || nanoseconds <= 0)
        return;
    const struct observation placeless = {.known = true, .call = observation->call};
    size_t i = find(tally, observation);
    if (i == tally->count && i >= MAX_PLACES) {
        observation = &placeless;
        i = find(tally, observation);
    }
    if (i == MAX_ENTRIES)
        return;
    if (i == tally->count) {
        if ((i & (i - 1)) == 0)
            tally->entries = must_resize(tally->entries, 2 * i, sizeof *tally->entries);
        tally->entries[tally->count++] = (struct entry){*observation, 0};
    }
    tally->entries[i].nanoseconds += nanoseconds;
    tally->latest = i + 1;
    if (observation->call)
        tally->latest_call = i + 1;
}

void tally_drain(struct tally *tally, pid_t pid, pid_t tid)
{
    if (!tally->count)
        return;
    channel_print("thread\t%d\t%d\t%zu\t%zu", pid, tid, tally->latest, tally->latest_call);
    channel_end_line();
    for (struct entry *entry = tally->entries; entry < tally->entries + tally->count; entry++) {
        uint64_t module = module_announce(entry->observation.module);
        channel_print("time\t%" PRId64, entry->nanoseconds);
        channel_text(entry->observation.call);
        channel_print("\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64, module, entry->observation.site,
                      entry->observation.function);
        channel_end_line();
    }
    tally->count = tally->latest = tally->latest_call = 0;
}

void tally_deinit(struct tally *tally)
{
    free(tally->entries);
}

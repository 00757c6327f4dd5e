#include "tally.h"

#include "channel.h"
#include "confine.h"

#include <inttypes.h>
#include <stdlib.h>

/* Past the first limit new places are not told apart; past the second, new time is not seen. */
enum { MAX_PLACES = 2048, MAX_ENTRIES = 4096 };

struct entry {
    struct sighting sighting;
    int64_t nanoseconds;
};

struct sighting sighting_of(const struct walk *walk, const struct activity *activity)
{
    struct sighting sighting = {.known = activity->known, .call = activity->call};
    if (activity->program_frame >= 0) {
        const struct frame *frame = &walk->frames[activity->program_frame];
        sighting.module = frame->module;
        sighting.site = activity->call ? frame->offset : 0;
        sighting.function = module_function_start(frame->module, frame->offset);
    }
    return sighting;
}

static size_t find(const struct tally *tally, const struct sighting *wanted)
{
    size_t i = 0;
    for (; i < tally->count; i++) {
        const struct sighting *seen = &tally->entries[i].sighting;
        if (seen->function == wanted->function && seen->site == wanted->site &&
            seen->call == wanted->call && seen->module == wanted->module)
            break;
    }
    return i;
}

void tally_add(struct tally *tally, const struct sighting *sighting, int64_t nanoseconds)
{
    if (!sighting->known || nanoseconds <= 0)
        return;
    const struct sighting placeless = {.known = true, .call = sighting->call};
    size_t i = find(tally, sighting);
    if (i == tally->count && i >= MAX_PLACES) {
        sighting = &placeless;
        i = find(tally, sighting);
    }
    if (i == MAX_ENTRIES)
        return;
    if (i == tally->count) {
        if ((i & (i - 1)) == 0)
            tally->entries = must_resize(tally->entries, 2 * i, sizeof *tally->entries);
        tally->entries[tally->count++] = (struct entry){*sighting, 0};
    }
    tally->entries[i].nanoseconds += nanoseconds;
    tally->latest = i + 1;
    if (sighting->call)
        tally->latest_call = i + 1;
}

void tally_drain(struct tally *tally, pid_t pid, pid_t tid)
{
    if (!tally->count)
        return;
    channel_print("thread\t%d\t%d\t%zu\t%zu", pid, tid, tally->latest, tally->latest_call);
    channel_end_line();
    for (struct entry *entry = tally->entries; entry < tally->entries + tally->count; entry++) {
        uint64_t module = module_announce(entry->sighting.module);
        channel_print("time\t%" PRId64, entry->nanoseconds);
        channel_text(entry->sighting.call);
        channel_print("\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64, module, entry->sighting.site,
                      entry->sighting.function);
        channel_end_line();
    }
    tally->count = tally->latest = tally->latest_call = 0;
}

void tally_deinit(struct tally *tally)
{
    free(tally->entries);
}

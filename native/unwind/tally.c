#include "tally.h"

#include "channel.h"
#include "confine.h"
#include "python.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Past MAX_PATHS in one tally, or MAX_HELD_PLACES in all, a new path keeps only the program's
 * innermost frame. Past MAX_SITES it keeps none, and past MAX_ENTRIES its time is unobserved. */
enum { MAX_PATHS = 2048, MAX_SITES = 3072, MAX_ENTRIES = 4096, MAX_HELD_PLACES = 1 << 20 };

struct entry {
    struct path path;
    struct place *places;
    uint64_t hash;
    int64_t nanoseconds;
};

static size_t held_places;

/* A language's binding has the name of the C function that it calls, and hooks take it for that
 * function's site. So it is a part of the path. */
static int first_frame(const struct walk *walk, const struct activity *activity)
{
    if (!activity->call)
        return 0;
    for (int i = 0; i < activity->program_frame; i++) {
        const char *call = walk_call_at(walk, i);
        if (call && !strcasecmp(call, activity->call))
            return i + 1;
    }
    return activity->program_frame;
}

static bool is_same(const struct place *a, const struct place *b)
{
    return a->module == b->module && a->offset == b->offset;
}

/* Two turns are enough to show that a function calls itself, and one mark to show a gap. */
static int append(struct place *places, int count, struct place place)
{
    int repeats = 0;
    while (repeats < 2 && repeats < count && is_same(&places[count - 1 - repeats], &place))
        repeats++;
    if (repeats == (place.module ? 2 : 1) || (!count && !place.module))
        return count;
    places[count] = place;
    return count + 1;
}

void observation_init(struct observation *observation, const struct walk *walk,
                      const struct activity *activity)
{
    enum { INNER = MAX_PLACES / 2, OUTER = MAX_PLACES - INNER - 1, MAX_INSIDE = 32 };
    static struct place places[MAX_FRAMES + 1];
    struct path *path = &observation->path;
    const int program = activity->program_frame;
    observation->known = activity->known;
    observation->twins.count = 0;
    *path = (struct path){.call = activity->call};
    if (program < 0)
        return;
    int count = 0;
    int first = first_frame(walk, activity);
    for (int i = first > program - MAX_INSIDE ? first : program - MAX_INSIDE; i < walk->count;
         i++) {
        struct place place = {walk->frames[i].module, walk->frames[i].offset};
        if (i < program && (!place.module || module_is_stub(place.module, place.offset)))
            continue;
        /* Where exactly it was in the C library would only multiply the paths. */
        if (i < program && !path->call)
            place.offset = module_function_start(place.module, place.offset);
        count = append(places, count, place);
        if (i == program)
            path->program_place = count - 1;
        if (i == walk->twins.index && count <= INNER) {
            observation->twins = walk->twins;
            observation->twins.index = count - 1;
        }
    }
    if (walk->end != WALK_COMPLETE)
        count = append(places, count, (struct place){0});
    if (count > MAX_PLACES) {
        places[INNER] = (struct place){0};
        memmove(places + INNER + 1, places + count - OUTER, OUTER * sizeof *places);
        count = MAX_PLACES;
    }
    path->count = count;
    memcpy(observation->places, places, (size_t)count * sizeof *places);
}

static size_t find(const struct tally *tally, struct entry *wanted)
{
    const struct path *path = &wanted->path;
    wanted->hash = (uintptr_t)path->call;
    for (const struct place *at = wanted->places; at < wanted->places + path->count; at++)
        wanted->hash = (wanted->hash + (uintptr_t)at->module + at->offset) * 0x9e3779b97f4a7c15ULL;
    size_t i = 0;
    for (; i < tally->count; i++) {
        const struct entry *seen = &tally->entries[i];
        if (seen->hash == wanted->hash && seen->path.call == path->call &&
            seen->path.count == path->count &&
            !memcmp(seen->places, wanted->places, (size_t)path->count * sizeof *seen->places))
            break;
    }
    return i;
}

static void add(struct tally *tally, struct entry wanted, int64_t nanoseconds)
{
    struct place site[2] = {0};
    size_t i = find(tally, &wanted);
    if (i == tally->count && wanted.path.count &&
        (i >= MAX_PATHS || held_places > MAX_HELD_PLACES)) {
        site[0] = wanted.places[wanted.path.program_place];
        wanted = (struct entry){.path = {wanted.path.call, 2, 0}, .places = site};
        i = find(tally, &wanted);
    }
    if (i == tally->count && i >= MAX_SITES) {
        wanted.path.count = 0;
        i = find(tally, &wanted);
    }
    if (i == MAX_ENTRIES)
        return;
    if (i == tally->count) {
        size_t bytes = (size_t)wanted.path.count * sizeof *wanted.places;
        wanted.places = memcpy(must_allocate(bytes), wanted.places, bytes);
        held_places += (size_t)wanted.path.count;
        if ((i & (i - 1)) == 0)
            tally->entries = must_resize(tally->entries, 2 * i, sizeof *tally->entries);
        tally->entries[tally->count++] = wanted;
    }
    tally->entries[i].nanoseconds += nanoseconds;
    tally->latest = i + 1;
    if (wanted.path.call)
        tally->latest_call = i + 1;
}

void tally_add(struct tally *tally, const struct observation *observation, int64_t nanoseconds)
{
    static struct place places[MAX_PLACES];
    const struct twins *twins = &observation->twins;
    if (!observation->known || nanoseconds <= 0)
        return;
    memcpy(places, observation->places, (size_t)observation->path.count * sizeof *places);
    const struct entry entry = {.path = observation->path, .places = places};
    int64_t share = nanoseconds / (twins->count + 1);
    add(tally, entry, nanoseconds - twins->count * share);
    for (int i = 0; i < twins->count; i++) {
        places[twins->index].offset = twins->offsets[i];
        add(tally, entry, share);
    }
}

static void print_entry(const struct entry *entry)
{
    const struct place *end = entry->places + entry->path.count;
    const struct place *program = entry->places + entry->path.program_place;
    for (const struct place *at = entry->places; at < end; at++) {
        module_announce(at->module);
        python_announce(at->module);
    }
    channel_print("time\t%" PRId64, entry->nanoseconds);
    channel_text(entry->path.call);
    channel_print("\t%d\t%" PRIu64 "\t", entry->path.program_place,
                  program < end ? module_function_start(program->module, program->offset) : 0);
    for (const struct place *at = entry->places; at < end; at++)
        channel_print("%" PRIu64 ":%" PRIu64 " ", module_announce(at->module), at->offset);
    channel_end_line();
}

static void empty(struct tally *tally)
{
    for (size_t i = 0; i < tally->count; i++) {
        held_places -= (size_t)tally->entries[i].path.count;
        free(tally->entries[i].places);
    }
    tally->count = tally->latest = tally->latest_call = 0;
}

void tally_drain(struct tally *tally, pid_t pid, pid_t tid)
{
    if (!tally->count)
        return;
    channel_print("thread\t%d\t%d\t%zu\t%zu", pid, tid, tally->latest, tally->latest_call);
    channel_end_line();
    for (size_t i = 0; i < tally->count; i++)
        print_entry(&tally->entries[i]);
    empty(tally);
}

void tally_deinit(struct tally *tally)
{
    empty(tally);
    free(tally->entries);
}

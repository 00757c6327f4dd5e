/* SPDX-License-Identifier: Apache-2.0 */
/* Counts messages and collectives since the rank began, and keeps the order of the collectives. */
#include "steps.h"

#define MOST_CHANNELS_WITH_TAGS 4096

_Static_assert(MPITRACE_MAX_CHANNELS < MPITRACE_TURN_SEQUENCE, "a turn holds a channel's number");

static struct link links[MPITRACE_MAX_CHANNELS];
static struct link *unused_links;
static size_t made, in_use;
static bool is_full;

struct addition {
    struct key key;
    struct link *object;
    const struct mpitrace_operation *operation;
    struct link *link;
};

/* A wildcard is never folded, since it would spoil the sum. */
static bool may_fold(const struct mpitrace_operation *operation)
{
    return operation->label.traits & (MPITRACE_HAS_TAG | MPITRACE_HAS_ROOT) &&
           tag_of(operation) >= 0;
}

static bool takes_new_tags(const struct link *folded)
{
    return folded->tags < MOST_TAGS_OF_A_PLACE && in_use < MOST_CHANNELS_WITH_TAGS;
}

static struct link *new_channel(struct key key, const struct addition *addition, uint32_t flags)
{
    static struct mpitrace_channel blank;
    blank.first = *addition->operation;
    blank.flags = flags;
    struct link *link = unused_links;
    if (link) {
        unused_links = link->channel;
        *(struct mpitrace_channel *)link->record = blank;
    } else {
        void *record = made < MPITRACE_MAX_CHANNELS ? mpitrace_append(CHANNELS, &blank) : NULL;
        is_full = !record;
        if (is_full)
            return NULL;
        link = &links[made++];
        link->record = record;
        link->number = made;
    }
    in_use++;
    link->key = key;
    link->object = addition->object->object;
    link->id = addition->object->id;
    link->tags = 0;
    link->other_half = NULL;
    link->channel = addition->object->channel;
    addition->object->channel = link;
    insert_link(link);
    return link;
}

static void add_channel(void *argument)
{
    struct addition *addition = argument;
    /* Another thread may have freed the object, whose channels would then never leave the index. */
    if ((addition->link = find_link(addition->key)) || !mpitrace_object_by_id(addition->object->id))
        return;
    if (may_fold(addition->operation)) {
        struct link *folded = find_link(folded_key(addition->key));
        if (!folded)
            folded = new_channel(folded_key(addition->key), addition, MPITRACE_CHANNEL_FOLDED);
        addition->link = folded;
        if (!folded || !takes_new_tags(folded))
            return;
        folded->tags++;
    }
    addition->link = new_channel(addition->key, addition, 0);
}

struct link *mpitrace_channel_for(struct key key, struct link *object,
                                  const struct mpitrace_operation *operation)
{
    struct link *link = find_link(key);
    if (link)
        return link;
    link = may_fold(operation) ? find_link(folded_key(key)) : NULL;
    if (link && (is_full || !takes_new_tags(link)))
        return link;
    struct addition addition = {key, object, operation, NULL};
    if (!is_full)
        mpitrace_flight_exclusively(add_channel, &addition);
    if (!addition.link)
        note_loss(MPITRACE_TABLE_LOST_CHANNELS);
    return addition.link;
}

void mpitrace_count_on(const struct link *link, const struct mpitrace_operation *operation)
{
    if (!link)
        return;
    struct mpitrace_channel *channel = link->record;
    channel->calls++;
    channel->last_at = operation->at;
    channel->tag_sum += tag_of(operation);
}

bool mpitrace_turn(struct mpitrace_object *object, const struct link *link)
{
    uint32_t number = link ? link->number : 0;
    if (!number || object->expected != number) {
        uint64_t sequence = object->collectives - 1;
        uint64_t count = object->turn_count;
        if (count < MPITRACE_MAX_TURNS) {
            object->turns[count] = sequence * MPITRACE_TURN_SEQUENCE + number;
            PUBLISH(object->turn_count, count + 1);
        } else if (!object->turns_cover) {
            object->turns_cover = sequence;
        }
        uint32_t latest = object->latest - 1;
        if (latest < made)
            ((struct mpitrace_channel *)links[latest].record)->successor = number;
    }
    object->latest = number;
    object->expected = link ? ((const struct mpitrace_channel *)link->record)->successor : 0;
    return true;
}

void mpitrace_doubt_channels(void *operation)
{
    const struct mpitrace_operation *cancelled = operation;
    const struct link *object = mpitrace_object_by_id(cancelled->object);
    for (const struct link *link = object ? object->channel : NULL; link; link = link->channel) {
        struct mpitrace_channel *channel = link->record;
        bool is_alike =
            (uint32_t)channel->first.envelope == (uint32_t)cancelled->envelope &&
            (channel->first.envelope == cancelled->envelope || link->key.scope & FOLDED);
        if (channel->first.return_address == cancelled->return_address &&
            (is_alike || cancelled->label.action == MPITRACE_ACTION_SENDRECV))
            channel->flags |= MPITRACE_CHANNEL_INEXACT;
    }
}

void mpitrace_release_channels(struct link *object)
{
    while (object->channel) {
        struct link *link = object->channel;
        object->channel = link->channel;
        link->id = 0;
        ((struct mpitrace_channel *)link->record)->calls = 0;
        link->channel = unused_links;
        unused_links = link;
        in_use--;
        is_full = false;
    }
}

/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What is written as a call returns: requests, locks and epochs open and close.
 *
 * Libraries use a few handles over and over, so each keeps its record for good.
 */
#include "steps.h"

#define MESSAGES_REQUEST ARCH_ARGUMENT_WORD(6)

struct addition {
    struct key key;
    struct link *link;
};

static bool is_full;

static void add_record(void *argument)
{
    static struct link links[MPITRACE_MAX_REQUESTS];
    static size_t count;
    struct addition *addition = argument;
    if ((addition->link = find_link(addition->key)))
        return;
    static struct mpitrace_request_record blank;
    blank.handle = addition->key.scope == REQUEST_SCOPE ? addition->key.handle : 0;
    void *record = count < MPITRACE_MAX_REQUESTS ? mpitrace_append(REQUESTS, &blank) : NULL;
    is_full = !record;
    if (is_full)
        return;
    addition->link = &links[count++];
    addition->link->key = addition->key;
    addition->link->record = record;
    insert_link(addition->link);
}

static struct link *link_for(struct key key)
{
    struct addition addition = {key, find_link(key)};
    if (!addition.link && !is_full)
        mpitrace_flight_exclusively(add_record, &addition);
    if (!addition.link)
        note_loss(MPITRACE_TABLE_LOST_REQUESTS);
    return addition.link;
}

INLINE struct key request_key(uint64_t handle)
{
    return (struct key){REQUEST_SCOPE, handle, 0};
}

INLINE void open_record(struct mpitrace_request_record *record, const struct call *call,
                        bool is_message)
{
    /* A send or a receive has nothing in the rest. */
    if (is_message)
        __builtin_memcpy(&record->operation, call->operation,
                         offsetof(struct mpitrace_operation, other));
    else
        record->operation = *call->operation;
    record->closed_at = 0;
    record->begun_at = call->site->last_seen;
}

/*
 * By now another thread may have been given the same handle. Its request began after this call
 * did, and so stays open.
 */
INLINE void close_record(struct key key, uint64_t entered_at)
{
    const struct link *link = find_link(key);
    if (link)
        ((struct mpitrace_request_record *)link->record)->closed_at = entered_at;
}

/* Whether the log still has the call. A callback or another fiber may have written over it. */
INLINE bool is_logged(const struct call *call)
{
    if (UNLIKELY(call->operation->at != call->entered_at))
        return false;
    return !call->hook->plan.places.length || !call->hook->plan.places.requests ||
           (mpitrace_this_log && mpitrace_this_log->awaited_at == call->entered_at);
}

INLINE uint64_t awaited_count(const struct call *call)
{
    return call->hook->plan.places.length ? mpitrace_this_log->awaited_count : 1;
}

static uint64_t awaited(const struct call *call, uint64_t index)
{
    if (!call->hook->plan.places.length)
        return call->operation->other;
    return index < MPITRACE_MAX_AWAITED ? mpitrace_this_log->awaited[index]
                                        : mpitrace_spilled(index);
}

static void close_awaited(const struct call *call, uint64_t index)
{
    if (index < awaited_count(call))
        close_record(request_key(awaited(call, index)), call->entered_at);
}

static struct link *calls_channel(const struct call *call,
                                  const struct mpitrace_operation *operation)
{
    const struct flight_plan *plan = &call->hook->plan;
    uint64_t handle = narrowed(argument(call, plan->places.object), plan->is_object_wide);
    struct link *object = find_link(object_key(handle));
    struct key key = {(uintptr_t)call->site, handle, operation->envelope};
    return object ? mpitrace_channel_for(key, object, operation) : NULL;
}

static void open_request(const struct call *call)
{
    const struct flight_plan *plan = &call->hook->plan;
    const void *request = pointer_argument(call, plan->places.request);
    struct link *link =
        request ? link_for(request_key(handle_from(request, 0, plan->is_wide))) : NULL;
    if (!link)
        return;
    struct mpitrace_request_record *record = link->record;
    open_record(record, call, false);
    if (!(plan->label.traits & MPITRACE_IS_PERSISTENT))
        return;
    record->closed_at = record->begun_at;
    bool is_message = plan->label.action != MPITRACE_ACTION_COLLECTIVE;
    link->channel = is_message ? calls_channel(call, call->operation) : NULL;
}

INLINE void start_request(uint64_t handle, uint64_t at)
{
    const struct link *link = find_link(request_key(handle));
    struct mpitrace_request_record *record = link ? link->record : NULL;
    if (UNLIKELY(!record || !(record->operation.label.traits & MPITRACE_IS_PERSISTENT))) {
        note_loss(MPITRACE_TABLE_LOST_REQUESTS | MPITRACE_TABLE_LOST_CHANNELS);
        return;
    }
    record->closed_at = 0;
    record->operation.at = record->begun_at = at;
    if (!link->channel || link->channel->id != record->operation.object)
        return;
    struct mpitrace_channel *channel = link->channel->record;
    channel->last_at = at;
    /* The channel is that of the thread which made the request, and others may start it. */
    if (UNLIKELY(mpitrace_has_threads || link->channel->key.scope & FOLDED)) {
        __atomic_fetch_add(&channel->calls, 1, __ATOMIC_RELAXED);
        __atomic_fetch_add(&channel->tag_sum, tag_of(&record->operation), __ATOMIC_RELAXED);
    } else {
        channel->calls++;
    }
}

static void cancel_request(const struct call *call)
{
    const struct link *link = find_link(request_key(call->operation->other));
    if (!link) {
        note_loss(MPITRACE_TABLE_LOST_CHANNELS);
        return;
    }
    struct mpitrace_request_record *record = link->record;
    record->cancelled_at = call->entered_at;
    mpitrace_flight_exclusively(mpitrace_doubt_channels, &record->operation);
}

static void count_match(const struct call *call)
{
    struct mpitrace_operation receive = *call->operation;
    receive.label.action = MPITRACE_ACTION_RECEIVE;
    mpitrace_count_on(calls_channel(call, &receive), &receive);
}

static struct key epoch_key(const struct call *call)
{
    const struct flight_plan *plan = &call->hook->plan;
    int32_t target =
        plan->label.traits & MPITRACE_HAS_PEER ? (int32_t)call->operation->envelope : -1;
    return (struct key){EPOCH_SCOPE,
                        narrowed(argument(call, plan->places.object), plan->is_object_wide),
                        envelope_of(target, plan->label.action)};
}

static void follow(const struct call *call, enum outcome outcome)
{
    const struct places *places = &call->hook->plan.places;
    const int32_t *indices = places->indices ? pointer_argument(call, places->indices) : NULL;
    const struct link *link;
    switch (outcome) {
    case OUTCOME_CLOSE_ALL:
        for (uint64_t i = 0; i < awaited_count(call); i++)
            close_awaited(call, i);
        break;
    case OUTCOME_CLOSE_ONE:
        close_awaited(call, int_result(call, places->index));
        break;
    case OUTCOME_CLOSE_SOME:
        for (int32_t i = 0; indices && i < int_result(call, places->index); i++)
            close_awaited(call, indices[i]);
        break;
    case OUTCOME_START:
        for (uint64_t i = 0; i < awaited_count(call); i++)
            start_request(awaited(call, i), call->entered_at);
        break;
    case OUTCOME_CANCEL:
        cancel_request(call);
        break;
    case OUTCOME_MATCH:
        count_match(call);
        break;
    case OUTCOME_BEGIN_EPOCH:
        if ((link = link_for(epoch_key(call))))
            open_record(link->record, call, false);
        break;
    case OUTCOME_END_EPOCH:
        close_record(epoch_key(call), call->entered_at);
        break;
    default:
        break;
    }
}

OUTLINE void leave_any(const struct call *call, int32_t result)
{
    const struct flight_plan *plan = &call->hook->plan;
    if (plan->outcome >= OUTCOME_MAKE && !result)
        mpitrace_flight_exclusively(mpitrace_change_object, (void *)call);
    if (plan->outcome >= OUTCOME_MAKE && !plan->places.request)
        return;
    if (!is_logged(call)) {
        note_loss(MPITRACE_TABLE_LOST_REQUESTS);
        if (plan->outcome >= OUTCOME_CANCEL)
            note_loss(MPITRACE_TABLE_LOST_CHANNELS);
    } else if (result && plan->places.requests) {
        /* Only the statuses say which have completed, and their layout is the library's own. */
        note_loss(MPITRACE_TABLE_LOST_REQUESTS);
        follow(call, OUTCOME_CLOSE_ALL);
    } else if (!result && (!plan->places.flag || int_result(call, plan->places.flag))) {
        follow(call, plan->outcome);
        if (plan->places.request)
            open_request(call);
    }
}

INLINE void leave_with_request(const struct call *call, int32_t result, bool is_message,
                               bool is_wide)
{
    uint8_t place = is_message ? MESSAGES_REQUEST : call->hook->plan.places.request;
    const void *request = pointer_argument(call, place);
    const struct link *link =
        !result && request ? find_link(request_key(handle_from(request, 0, is_wide))) : NULL;
    if (UNLIKELY(!link || call->operation->at != call->entered_at))
        leave_any(call, result);
    else
        open_record(link->record, call, is_message);
}

static void leave_nonblocking(const struct call *call, int32_t result)
{
    leave_with_request(call, result, false, call->hook->plan.is_wide);
}

static void leave_narrow_message(const struct call *call, int32_t result)
{
    leave_with_request(call, result, true, false);
}

static void leave_wide_message(const struct call *call, int32_t result)
{
    leave_with_request(call, result, true, true);
}

static void leave_wait(const struct call *call, int32_t result)
{
    if (UNLIKELY(result || call->operation->at != call->entered_at))
        leave_any(call, result);
    else
        close_record(request_key(call->operation->other), call->entered_at);
}

INLINE void leave_array(const struct call *call, int32_t result, bool starts)
{
    const struct mpitrace_log *log = mpitrace_this_log;
    /* Read once, since threads that found no room share a log. */
    uint64_t count = log ? __atomic_load_n(&log->awaited_count, __ATOMIC_RELAXED) : UINT64_MAX;
    if (UNLIKELY(result || count > MPITRACE_MAX_AWAITED || log->awaited_at != call->entered_at)) {
        leave_any(call, result);
        return;
    }
    uint64_t at = call->entered_at;
    for (const uint64_t *handle = log->awaited, *end = handle + count; handle < end; handle++)
        if (starts)
            start_request(*handle, at);
        else
            close_record(request_key(*handle), at);
}

static void leave_waitall(const struct call *call, int32_t result)
{
    leave_array(call, result, false);
}

static void leave_startall(const struct call *call, int32_t result)
{
    leave_array(call, result, true);
}

static void leave_start(const struct call *call, int32_t result)
{
    if (UNLIKELY(result || call->operation->at != call->entered_at))
        leave_any(call, result);
    else
        start_request(call->operation->other, call->entered_at);
}

static void leave_poll(const struct call *call, int32_t result)
{
    const struct places *places = &call->hook->plan.places;
    if (UNLIKELY(result || int_result(call, places->flag ? places->flag : places->index)))
        leave_any(call, result);
}

void mpitrace_choose_return(struct flight_plan *plan)
{
    bool is_persistent = plan->label.traits & MPITRACE_IS_PERSISTENT;
    bool is_message =
        plan->label.action == MPITRACE_ACTION_SEND || plan->label.action == MPITRACE_ACTION_RECEIVE;
    if (!plan->outcome && !plan->places.request)
        plan->leave = NULL;
    else if (!plan->outcome && !is_persistent && is_message &&
             plan->places.request == MESSAGES_REQUEST)
        plan->leave = plan->is_wide ? leave_wide_message : leave_narrow_message;
    else if (!plan->outcome && !is_persistent)
        plan->leave = leave_nonblocking;
    else if (plan->label.traits & MPITRACE_IS_POLL)
        plan->leave = leave_poll;
    else if (plan->outcome == OUTCOME_CLOSE_ALL)
        plan->leave = plan->places.length ? leave_waitall : leave_wait;
    else if (plan->outcome == OUTCOME_START)
        plan->leave = plan->places.length ? leave_startall : leave_start;
    else
        plan->leave = leave_any;
}

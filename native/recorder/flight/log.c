/* SPDX-License-Identifier: Apache-2.0 */
/* What is written as a call begins. The common calls have paths that call nothing. */
#include "log.h"

#include "steps.h"

THREAD_LOCAL struct mpitrace_log *mpitrace_this_log;
bool mpitrace_has_threads;
struct link *mpitrace_index[1 << INDEX_BITS];

struct task {
    void (*work)(void *);
    void *argument;
};

static void run_locked(void *argument)
{
    const struct task *task = argument;
    mpitrace_exclusively(task->work, task->argument);
}

void mpitrace_flight_exclusively(void (*work)(void *), void *argument)
{
    mpitrace_keeping_vectors(run_locked, &(struct task){work, argument});
}

void mpitrace_claim_log(uint64_t thread_index)
{
    static struct mpitrace_log blank, unread;
    mpitrace_this_log = &unread;
    mpitrace_has_threads |= thread_index > 0;
    mpitrace_use_spill_of(thread_index);
    if (!mpitrace_flight_is_on())
        return;
    while (mpitrace_count(LOGS) <= thread_index)
        if (!mpitrace_append(LOGS, &blank)) {
            note_loss(MPITRACE_TABLE_LOST_REQUESTS | MPITRACE_TABLE_LOST_CHANNELS);
            return;
        }
    mpitrace_this_log = (struct mpitrace_log *)mpitrace_elements(LOGS) + thread_index;
    mpitrace_this_log->calls = mpitrace_this_log->polls = 0;
}

INLINE struct mpitrace_operation *begin_operation(struct call *call, const struct flight_plan *plan,
                                                  uint32_t object, bool is_poll)
{
    struct mpitrace_log *log = mpitrace_this_log;
    struct mpitrace_operation *operation =
        is_poll ? &log->recent_polls[log->polls++ % MPITRACE_RECENT_POLLS]
                : &log->recent_calls[log->calls++ % MPITRACE_RECENT_CALLS];
    /* Or the compiler works out each member's address anew. */
    __asm__("" : "+r"(operation));
    call->operation = operation;
    operation->label = plan->label;
    operation->object = object;
    operation->return_address = call->site->return_address;
    operation->at = call->entered_at;
    return operation;
}

INLINE uint64_t calls_envelope(const struct call *call, const struct places *places)
{
    return envelope_of(argument(call, places->peer), argument(call, places->tag));
}

INLINE void copy_words(struct mpitrace_operation *operation, const struct call *call,
                       const struct places *places, uint64_t envelope)
{
    operation->envelope = envelope;
    operation->count = argument(call, places->count);
    operation->type = argument(call, places->type);
}

INLINE uint64_t calls_handle(const struct call *call, const struct flight_plan *plan)
{
    const void *freed = plan->places.freed ? pointer_argument(call, plan->places.freed) : NULL;
    if (freed)
        return handle_from(freed, 0, plan->is_object_wide);
    return plan->places.object ? narrowed(argument(call, plan->places.object), plan->is_object_wide)
                               : 0;
}

static void count_receiving_half(const struct call *call, struct link *object, struct link *sends)
{
    struct mpitrace_operation half = *call->operation;
    half.label.action = MPITRACE_ACTION_RECEIVE;
    half.envelope = half.other;
    struct key key = {(uintptr_t)call->site + RECEIVING_HALF, object->key.handle, half.other};
    struct link *receives = mpitrace_channel_for(key, object, &half);
    mpitrace_count_on(receives, &half);
    if (sends && receives && !(receives->key.scope & FOLDED))
        sends->other_half = receives;
}

static void count_call(const struct call *call, struct link *object, uint64_t envelope)
{
    struct mpitrace_operation *operation = call->operation;
    uint8_t action = operation->label.action;
    bool is_message = action >= MPITRACE_ACTION_SEND && action <= MPITRACE_ACTION_SENDRECV;
    bool is_collective = action == MPITRACE_ACTION_COLLECTIVE;
    /* A persistent message counts at each start, and a persistent collective only now. */
    if (is_message ? operation->label.traits & MPITRACE_IS_PERSISTENT : !is_collective)
        return;
    if (is_collective)
        operation->sequence = object->object->collectives++;
    struct key key = {(uintptr_t)call->site, object->key.handle, envelope};
    struct link *channel = mpitrace_channel_for(key, object, operation);
    mpitrace_count_on(channel, operation);
    if (is_collective)
        mpitrace_turn(object->object, channel);
    if (action == MPITRACE_ACTION_SENDRECV)
        count_receiving_half(call, object, channel);
}

OUTLINE bool enter_any(struct call *call, const struct hook *hook)
{
    const struct flight_plan *plan = &hook->plan;
    const struct places *places = &plan->places;
    uint64_t handle = calls_handle(call, plan);
    struct link *object = handle ? mpitrace_object_for(hook, handle) : NULL;
    struct mpitrace_operation *operation =
        begin_operation(call, plan, object ? object->id : 0, plan->label.traits & MPITRACE_IS_POLL);
    uint64_t envelope = calls_envelope(call, &plan->places);
    copy_words(operation, call, &plan->places, envelope);
    operation->other = argument(call, places->other);
    if (places->source)
        operation->other =
            envelope_of(argument(call, places->source), argument(call, places->recvtag));
    if (places->with) {
        const struct link *group =
            find_link(object_key(narrowed(argument(call, places->with), plan->is_wide)));
        operation->other = group ? group->id : 0;
    }
    if (plan->label.action == MPITRACE_ACTION_AWAIT)
        operation->count = 1;
    if (object)
        count_call(call, object, envelope);
    call->freed_object = operation->object;
    return true;
}

/* For a call that has no site, and so no place in the log. */
static bool enter_uncounted(struct call *call, const struct hook *hook)
{
    const struct link *object = find_link(object_key(calls_handle(call, &hook->plan)));
    call->freed_object = object ? object->id : 0;
    return true;
}

static bool enter_plain(struct call *call, const struct hook *hook)
{
    begin_operation(call, &hook->plan, 0, false);
    return true;
}

/* A call that is about an object, and counts on no channel. */
INLINE bool enter_on_object(struct call *call, const struct hook *hook, bool is_poll)
{
    const struct flight_plan *plan = &hook->plan;
    const struct link *object =
        find_link(object_key(narrowed(argument(call, plan->places.object), plan->is_object_wide)));
    if (UNLIKELY(!object))
        return enter_any(call, hook);
    struct mpitrace_operation *operation = begin_operation(call, plan, object->id, is_poll);
    copy_words(operation, call, &plan->places, calls_envelope(call, &plan->places));
    operation->other = argument(call, plan->places.other);
    return true;
}

/* Where the most frequent calls have their arguments, which saves looking that up. */
#define AT ARCH_ARGUMENT_WORD
static const struct places message = {
    .object = AT(5), .peer = AT(3), .tag = AT(4), .count = AT(1), .type = AT(2)};
static const struct places sendrecv = {.object = AT(10),
                                       .peer = AT(3),
                                       .tag = AT(4),
                                       .count = AT(1),
                                       .type = AT(2),
                                       .source = AT(8),
                                       .recvtag = AT(9)};
static const struct places reduction = {.object = AT(5),
                                        .peer = AT(4),
                                        .tag = HARMLESS_WORD,
                                        .count = AT(2),
                                        .type = AT(3),
                                        .other = AT(4)};

INLINE struct key channel_key(const struct call *call, const struct places *places, bool is_wide)
{
    return (struct key){(uintptr_t)call->site, narrowed(argument(call, places->object), is_wide),
                        calls_envelope(call, places)};
}

/* Most sites keep to one channel, and trying that first saves waiting for a hash. */
INLINE const struct link *find_channel(const struct call *call, struct key key)
{
    const struct link *link = call->link->channel;
    if (UNLIKELY(!link || link->key.scope != key.scope || link->key.handle != key.handle ||
                 link->key.envelope != key.envelope))
        link = call->link->channel = find_link(key);
    return link;
}

INLINE struct mpitrace_operation *begin_on_channel(struct call *call,
                                                   const struct flight_plan *plan,
                                                   const struct places *places,
                                                   const struct link *link, uint64_t envelope)
{
    struct mpitrace_channel *channel = link->record;
    uint64_t at = call->entered_at;
    struct mpitrace_operation *operation = begin_operation(call, plan, link->id, false);
    copy_words(operation, call, places, envelope);
    channel->calls++;
    channel->last_at = at;
    return operation;
}

/* A message whose tag has no channel, and will get none. */
OUTLINE bool enter_folded(struct call *call, const struct hook *hook, uint64_t handle,
                          uint64_t envelope)
{
    const struct link *link =
        find_link(folded_key((struct key){(uintptr_t)call->site, handle, envelope}));
    if (!link || link->tags < MOST_TAGS_OF_A_PLACE || (int64_t)envelope < 0)
        return enter_any(call, hook);
    ((struct mpitrace_channel *)link->record)->tag_sum += envelope >> 32;
    begin_on_channel(call, &hook->plan, &message, link, envelope);
    return true;
}

INLINE bool enter_message(struct call *call, const struct hook *hook, bool is_wide)
{
    struct key key = channel_key(call, &message, is_wide);
    const struct link *link = find_channel(call, key);
    if (UNLIKELY(!link))
        return enter_folded(call, hook, key.handle, key.envelope);
    begin_on_channel(call, &hook->plan, &message, link, key.envelope);
    return true;
}

INLINE bool enter_sendrecv(struct call *call, const struct hook *hook, bool is_wide)
{
    const struct places *places = &sendrecv;
    struct key key = channel_key(call, places, is_wide);
    const struct link *link = find_channel(call, key);
    const struct link *half = link ? link->other_half : NULL;
    uint64_t other = envelope_of(argument(call, places->source), argument(call, places->recvtag));
    if (UNLIKELY(!half || half->key.envelope != other))
        return enter_any(call, hook);
    struct mpitrace_channel *receives = half->record;
    receives->calls++;
    receives->last_at = call->entered_at;
    begin_on_channel(call, &hook->plan, places, link, key.envelope)->other = other;
    return true;
}

INLINE bool enter_collective_at(struct call *call, const struct hook *hook,
                                const struct places *places, bool is_wide)
{
    struct key key = channel_key(call, places, is_wide);
    const struct link *link = find_channel(call, key);
    if (UNLIKELY(!link))
        return enter_any(call, hook);
    struct mpitrace_operation *operation =
        begin_on_channel(call, &hook->plan, places, link, key.envelope);
    struct mpitrace_object *object = link->object;
    operation->other = argument(call, places->other);
    operation->sequence = object->collectives++;
    if (UNLIKELY(object->expected != link->number))
        return mpitrace_turn(object, link);
    object->latest = link->number;
    object->expected = ((const struct mpitrace_channel *)link->record)->successor;
    return true;
}

static bool enter_collective(struct call *call, const struct hook *hook)
{
    return enter_collective_at(call, hook, &hook->plan.places, hook->plan.is_object_wide);
}

INLINE bool enter_reduction(struct call *call, const struct hook *hook, bool is_wide)
{
    return enter_collective_at(call, hook, &reduction, is_wide);
}

static bool is_like(const struct places *places, const struct places *usual)
{
    return places->object == usual->object && places->peer == usual->peer &&
           places->tag == usual->tag && places->count == usual->count &&
           places->type == usual->type;
}

INLINE bool enter_with_request(struct call *call, const struct hook *hook, bool is_poll)
{
    const struct flight_plan *plan = &hook->plan;
    const void *request = pointer_argument(call, plan->places.requests);
    struct mpitrace_operation *operation = begin_operation(call, plan, 0, is_poll);
    operation->count = 1;
    operation->other = request ? handle_from(request, 0, plan->is_wide) : 0;
    return true;
}

INLINE bool enter_with_requests(struct call *call, const struct hook *hook, bool is_poll)
{
    const struct flight_plan *plan = &hook->plan;
    /* Every such call starts with these two. */
    uint64_t count = (uint32_t)argument(call, AT(0));
    const char *requests = (const char *)argument(call, AT(1));
    struct mpitrace_log *log = mpitrace_this_log;
    struct mpitrace_operation *operation = begin_operation(call, plan, 0, is_poll);
    operation->count = count;
    uintptr_t end = (uintptr_t)requests % PAGE_BYTES + count * sizeof(uint64_t);
    if (UNLIKELY(!count || (uintptr_t)requests < PAGE_BYTES || end > PAGE_BYTES))
        return mpitrace_keep_awaited(call);
    _Static_assert(MPITRACE_MAX_AWAITED >= PAGE_BYTES / sizeof(uint64_t), "a page of them fits");
    if (plan->is_wide)
        for (uint64_t i = 0; i < count; i++)
            log->awaited[i] = handle_from(requests, i, true);
    else
        for (uint64_t i = 0; i < count; i++)
            log->awaited[i] = handle_from(requests, i, false);
    operation->other = log->awaited[0];
    log->awaited_count = count;
    log->awaited_at = call->entered_at;
    return true;
}

#define VARIANTS(general, if_false, if_true)                                                       \
    static bool if_false(struct call *call, const struct hook *hook)                               \
    {                                                                                              \
        return general(call, hook, false);                                                         \
    }                                                                                              \
    static bool if_true(struct call *call, const struct hook *hook)                                \
    {                                                                                              \
        return general(call, hook, true);                                                          \
    }
VARIANTS(enter_on_object, enter_access, enter_probe)
VARIANTS(enter_message, enter_narrow_message, enter_wide_message)
VARIANTS(enter_sendrecv, enter_narrow_sendrecv, enter_wide_sendrecv)
VARIANTS(enter_reduction, enter_narrow_reduction, enter_wide_reduction)
VARIANTS(enter_with_request, enter_wait, enter_test)
VARIANTS(enter_with_requests, enter_waitall, enter_testall)

typedef bool entry_step(struct call *call, const struct hook *hook);

/* The standard fixes how many arguments these calls have, so no more need be passed on. */
static entry_step *quick_step(const struct flight_plan *plan, unsigned *arguments)
{
    const struct places *places = &plan->places;
    uint8_t action = plan->label.action;
    bool is_poll = plan->label.traits & MPITRACE_IS_POLL;
    *arguments = 7;
    if (places->requests && places->length)
        return is_poll ? enter_testall : enter_waitall;
    if (places->requests)
        return is_poll ? enter_test : enter_wait;
    if (plan->label.traits & MPITRACE_IS_PERSISTENT)
        return NULL;
    if ((action == MPITRACE_ACTION_SEND || action == MPITRACE_ACTION_RECEIVE) &&
        is_like(places, &message))
        return plan->is_wide ? enter_wide_message : enter_narrow_message;
    if (action == MPITRACE_ACTION_COLLECTIVE && is_like(places, &reduction))
        return plan->is_wide ? enter_wide_reduction : enter_narrow_reduction;
    *arguments = 12;
    if (action == MPITRACE_ACTION_SENDRECV && is_like(places, &sendrecv))
        return plan->is_wide ? enter_wide_sendrecv : enter_narrow_sendrecv;
    return NULL;
}

static entry_step *general_step(const struct flight_plan *plan)
{
    const struct places *places = &plan->places;
    uint8_t action = plan->label.action;
    if (places->freed || places->made || places->with || action == MPITRACE_ACTION_AWAIT ||
        (action >= MPITRACE_ACTION_SEND && action <= MPITRACE_ACTION_SENDRECV))
        return enter_any;
    if (!places->object)
        return enter_plain;
    if (action == MPITRACE_ACTION_COLLECTIVE)
        return enter_collective;
    return plan->label.traits & MPITRACE_IS_POLL ? enter_probe : enter_access;
}

void mpitrace_choose_entry(struct flight_plan *plan, bool is_uncounted, bool is_known_mpi)
{
    unsigned arguments = 0;
    entry_step *quick = quick_step(plan, &arguments);
    plan->enter = is_uncounted ? enter_uncounted : quick ? quick : general_step(plan);
    if (quick && is_known_mpi)
        plan->unused_words = MOST_ARGUMENTS - arguments;
}

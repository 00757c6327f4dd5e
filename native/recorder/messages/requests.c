/* SPDX-License-Identifier: Apache-2.0 */
#include "requests.h"

#define PLAN_BITS 16
#define PLAN_WAYS 32

struct active_request mpitrace_active_requests[1 << ACTIVE_BITS];

/* MPI lets one thread at a time use a request, so only the claim of a slot can race. */
static struct kept_plan {
    handle request;
    struct plan plan;
} plans[(1 << PLAN_BITS) + PLAN_WAYS];

static struct kept_plan *find(handle request)
{
    struct kept_plan *slots = &plans[hash_handle(request, PLAN_BITS)];
    for (int way = 0; request && way < PLAN_WAYS; way++)
        if (__atomic_load_n(&slots[way].request, __ATOMIC_RELAXED) == request)
            return &slots[way];
    return NULL;
}

void mpitrace_keep_plan(handle request, struct plan plan)
{
    struct kept_plan *kept = find(request);
    struct kept_plan *slots = &plans[hash_handle(request, PLAN_BITS)];
    for (int way = 0; request && !kept && way < PLAN_WAYS; way++)
        if (__atomic_compare_exchange_n(&slots[way].request, &(handle){0}, request, false,
                                        __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
            kept = &slots[way];
    if (kept)
        kept->plan = plan;
}

const struct plan *mpitrace_find_plan(handle request)
{
    const struct kept_plan *kept = find(request);
    return kept ? &kept->plan : NULL;
}

void mpitrace_drop_plan(handle request)
{
    struct kept_plan *kept = find(request);
    if (kept)
        __atomic_store_n(&kept->request, 0, __ATOMIC_RELEASE);
}

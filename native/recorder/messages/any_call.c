/* SPDX-License-Identifier: Apache-2.0 */
#include "any_call.h"

#include "groups.h"
#include "messages.h"
#include "requests.h"
#include "traffic.h"

static const struct mpitrace_transfer no_transfer = {.peer = NO_PEER};

static struct mpitrace_transfer send_of(const struct view *view)
{
    const struct signature *signature = view->signature;
    int dest = signature->dest && signature->shape != FETCH ? int_at(view, signature->dest) : -1;
    if (dest < 0)
        return no_transfer;
    return (struct mpitrace_transfer){MPITRACE_TRANSFER_SEND | mpitrace_world_rank(view, dest),
                                      signature->tag ? int_at(view, signature->tag) : 0};
}

static struct mpitrace_transfer receive_of(const struct view *view)
{
    int source = int_at(view, view->signature->source);
    int any_source = view->reader->library->family.any_source;
    uint32_t peer = source >= 0            ? mpitrace_world_rank(view, source)
                    : source == any_source ? MPITRACE_PEER_ANY
                    : any_source           ? NO_PEER
                                           : MPITRACE_PEER_UNKNOWN;
    return (struct mpitrace_transfer){peer, int_at(view, view->signature->recvtag)};
}

/*
 * The transfer to remember for a new request. There is room for one, so a request that both sends
 * and receives is marked as unread.
 */
static struct mpitrace_transfer transfer_behind_request(const struct view *view,
                                                        struct mpitrace_transfer send)
{
    if (!view->signature->source)
        return view->signature->tag ? send : UNREAD_TRANSFER;
    struct mpitrace_transfer receive = receive_of(view);
    if (receive.peer == NO_PEER)
        return send;
    return send.peer == NO_PEER ? receive : UNREAD_TRANSFER;
}

static int request_count(const struct view *view)
{
    return view->signature->sent.count ? int_at(view, view->signature->sent.count) : 1;
}

static unsigned add_transfer(struct mpitrace_table_waits *waits, unsigned count,
                             struct mpitrace_transfer transfer)
{
    if (transfer.peer == NO_PEER)
        return count;
    if (count == MPITRACE_MAX_TRANSFERS) {
        waits->transfers[count - 1] = UNREAD_TRANSFER;
        return count;
    }
    waits->transfers[count] = transfer;
    return count + 1;
}

/*
 * Writes what the call waits for to the table. It runs at entry, since the call may never return,
 * and so may query only handles that are known to be valid already.
 */
static bool publish_waits(const struct call *call, const struct signature *signature)
{
    const struct view view = {call, signature, reader_of(call), false};
    if (!view.reader || (!view.reader->waits && !mpitrace_add_waits(view.reader)))
        return true;
    struct mpitrace_table_waits *waits = view.reader->waits;
    begin_waits(waits);
    unsigned count = 0;
    if (signature->source)
        count = add_transfer(waits, count, receive_of(&view));
    if (signature->dest)
        count = add_transfer(waits, count, send_of(&view));
    const void *requests = signature->requests ? pointer_at(call, signature->requests) : NULL;
    for (int i = 0, end = requests ? request_count(&view) : 0; i < end; i++)
        count = add_transfer(
            waits, count,
            transfer_of_request(handle_in(&view, requests, i), signature->shape == WAIT_ALL));
    end_waits(waits, count, call);
    return true;
}

static bool note_frees(struct call *call, const struct signature *signature)
{
    const void *place = pointer_at(call, signature->freed | signature->requests);
    unsigned bytes = mpitrace_libraries[call->library].family.handle_bytes;
    call->freed = place ? *(const uint32_t *)place : 0;
    if (signature->shape == FREE)
        mpitrace_note_free(FREE_BEGINS, call->freed);
    else if (place && bytes)
        mpitrace_drop_plan(bytes == 8 ? *(const uint64_t *)place : call->freed);
    return true;
}

bool mpitrace_read_entry(struct call *call)
{
    const struct signature *signature = &mpitrace_signatures[call->signature];
    if (signature->waits_for_peers)
        return call->depth || publish_waits(call, signature);
    return signature->shape == FREE || signature->shape == FREE_REQUEST
               ? note_frees(call, signature)
               : true;
}

void mpitrace_messages_pass(struct call *call, const struct hook *hook)
{
    const struct signature *signature = &mpitrace_signatures[hook->signature];
    call->library = hook->library;
    if (signature->shape == FREE || signature->shape == FREE_REQUEST)
        note_frees(call, signature);
}

static void count_send(struct reader *reader, struct mpitrace_transfer send, struct amount amount)
{
    if (send.peer & MPITRACE_TRANSFER_SEND && send.tag >= 0)
        count_message(reader, send.peer & ~MPITRACE_TRANSFER_SEND, amount.sent);
}

static void start_requests(const struct view *view)
{
    const void *requests = pointer_at(view->call, view->signature->requests);
    struct amount total = {0};
    for (int i = 0, end = request_count(view); i < end; i++) {
        handle request = handle_in(view, requests, i);
        const struct plan *plan = mpitrace_find_plan(request);
        activate_request(request, plan ? plan->transfer : UNREAD_TRANSFER);
        total.sent = add_sizes(total.sent, plan ? plan->amount.sent : UNKNOWN_SIZE);
        total.fetched = add_sizes(total.fetched, plan ? plan->amount.fetched : UNKNOWN_SIZE);
        if (plan)
            count_send(view->reader, plan->transfer, plan->amount);
        else
            count_message(view->reader, MPITRACE_PEER_UNKNOWN, UNKNOWN_SIZE);
    }
    count_payload(view->call->site, total);
}

static void make_plan(const struct view *view)
{
    struct plan plan = {mpitrace_amount_of(view), transfer_behind_request(view, send_of(view))};
    handle request = handle_in(view, pointer_at(view->call, view->signature->persistent), 0);
    mpitrace_keep_plan(request, plan);
    activate_request(request, no_transfer);
}

static void read_results(const struct call *call, const struct signature *signature)
{
    const struct view view = {call, signature, reader_of(call), true};
    if (!view.reader)
        return;
    if (signature->persistent) {
        make_plan(&view);
        return;
    }
    struct mpitrace_transfer send = send_of(&view);
    if (signature->shape > START) {
        struct amount amount = mpitrace_amount_of(&view);
        count_payload(call->site, amount);
        count_send(view.reader, send, amount);
    } else if (signature->shape == START) {
        start_requests(&view);
    } else if (signature->newcomm) {
        mpitrace_note_communicator(&view);
    }
    if (signature->request)
        activate_request(handle_in(&view, pointer_at(call, signature->request), 0),
                         transfer_behind_request(&view, send));
}

void mpitrace_read_return(const struct call *call, int32_t result)
{
    const struct signature *signature = &mpitrace_signatures[call->signature];
    if (!result && signature->has_results)
        read_results(call, signature);
    else if (signature->shape == FREE)
        mpitrace_note_free(FREE_ENDS, call->freed); /* a delete callback may have used it */
    else if (signature->shape == FREE_ALL)
        mpitrace_note_free(ALL_FREED, 0);
    else if (signature->shape >= START && !signature->persistent)
        count_payload(call->site, (struct amount){UNKNOWN_SIZE, UNKNOWN_SIZE});
}

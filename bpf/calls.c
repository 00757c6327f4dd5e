/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Counts and times MPI calls, without looking at their arguments.
 *
 * Every call is added to its site. Python drops the sites that lie in the library's own code, since
 * only it can keep up with components that are loaded late.
 * The optional parts, messages.c and trace.c, are compiled in front of this file.
 * No loops, global data or atomics that return a value: Linux 4.18 has none of them.
 */
#include "mpitrace_maps.h"

#include "helpers.h"
#include "pauses.h"
#include "registers.h"

BPF_HASH(ranks, u32, struct mpitrace_rank_totals, MAX_RANKS);
BPF_HASH(threads, u64, struct mpitrace_thread_state, MAX_THREADS);
BPF_HASH(sites, struct mpitrace_site_key, struct mpitrace_site, MAX_SITES);
BPF_HASH(peeks, struct mpitrace_function_key, u64, MAX_PEEKS);
/* When a function got its return probes back. A call that began earlier may have ended unseen. */
BPF_HASH(restored_at, struct mpitrace_function_key, u64, MAX_THREADS);

/* Zeros to start a record from, which would not fit on the stack. */
BPF_ARRAY(blank_site, struct mpitrace_site, 1);
BPF_ARRAY(blank_thread, struct mpitrace_thread_state, 1);

#define MAX_OVERLAPPING_LINKS 16

static __always_inline struct mpitrace_thread_state *this_thread(u32 slot)
{
    u64 id = bpf_get_current_pid_tgid();
    struct mpitrace_thread_state *thread = threads.lookup(&id);
    if (thread && thread->slot == slot && !thread->ended_at)
        return thread;

    u32 zero = 0;
    struct mpitrace_thread_state *blank = blank_thread.lookup(&zero);
    if (!blank)
        return NULL;
    threads.update(&id, blank);
    thread = threads.lookup(&id);
    if (thread) {
        thread->slot = slot;
        thread->record.tid = id;
    }
    return thread;
}

static __always_inline struct mpitrace_site *find_site(struct mpitrace_site_key *key,
                                                       struct mpitrace_rank_totals *rank, u32 depth)
{
    struct mpitrace_site *site = sites.lookup(key);
    if (site)
        return site;
    if (rank->sites >= MPITRACE_SITES_PER_RANK) {
        key->return_address = 0;
        site = sites.lookup(key);
        if (site)
            return site;
    }

    u32 zero = 0;
    struct mpitrace_site *blank = blank_site.lookup(&zero);
    if (!blank)
        return NULL;
    sites.insert(key, blank);
    site = sites.lookup(key);
    if (site) {
        site->flags = depth ? MPITRACE_SITE_NESTED : 0;
        ADD(rank->sites, 1);
    }
    return site;
}

/* Forgets the calls that longjmp or an exception has left, and those whose return went unseen. */
static __always_inline u32 live_depth(struct mpitrace_thread *thread, u64 stack_pointer)
{
    u32 depth = thread->depth;
#pragma unroll
    for (u32 level = MPITRACE_MAX_DEPTH; level > 0; level--) {
        if (depth == level) {
            struct mpitrace_frame *outer = &thread->frames[level - 1];
            if (outer->stack_pointer < stack_pointer || !may_still_return(outer))
                depth = level - 1;
        }
    }
    return depth;
}

/* The kernel runs the newest link first, so a hit on an older one repeats what was just counted. */
static __always_inline bool repeats(struct mpitrace_probe *last, struct mpitrace_probe *probe)
{
    u8 age = last->generation - probe->generation;
    return last->function == probe->function && last->variant == probe->variant && age > 0 &&
           age <= MAX_OVERLAPPING_LINKS;
}

/* Whether the last call, given the same stack, has jumped here: a shim, or a deprecated name. */
static __always_inline bool continues(struct mpitrace_probe *last, struct mpitrace_probe *probe)
{
    if (last->function == probe->function)
        return last->variant != probe->variant;
    return last->flags & MPITRACE_PROBE_FORWARDS;
}

/* The same for a timed call in flight, which may have made other calls before its jump. */
static __always_inline bool jumps_from(struct mpitrace_frame *outer, struct mpitrace_probe *probe,
                                       u64 return_address)
{
    if (return_address != outer->return_address)
        return is_trampoline(return_address);
    struct mpitrace_probe first = {
        .function = outer->function, .variant = outer->flags >> 8, .flags = outer->flags};
    return outer->flags & MPITRACE_PROBE_INNER && continues(&first, probe);
}

static __always_inline void count_peek(struct mpitrace_probe *probe)
{
    struct mpitrace_function_key key = {.slot = probe->slot, .function = probe->function};
    u64 *calls = peeks.lookup(&key);
    if (calls)
        ADD(*calls, 1);
}

static __always_inline int enter(struct pt_regs *registers, struct mpitrace_probe *probe)
{
    u32 slot = probe->slot;
    struct mpitrace_rank_totals *rank = ranks.lookup(&slot);
    if (!rank)
        return 0;
    /* These feed only an estimate of the cost, which is not worth a locked instruction. */
    rank->entries++;
    if (probe->flags & MPITRACE_PROBE_SINGLE_STEPPED)
        rank->single_steps++;
    if (probe->flags & MPITRACE_PROBE_TIMED) {
        rank->timed_calls++;
        rank->uretprobes += !(probe->flags & MPITRACE_PROBE_INNER);
    }
    if (probe->flags & MPITRACE_PROBE_PEEK) {
        count_peek(probe);
        return 0;
    }
    if (probe->flags & MPITRACE_PROBE_PCONTROL)
        obey_pcontrol(rank, FIRST_ARGUMENT(registers));

    struct mpitrace_thread_state *thread = this_thread(slot);
    if (!thread) {
        ADD(rank->dropped, 1);
        return 0;
    }
    if (repeats(&thread->last_hit, probe))
        return 0;

    u64 stack_pointer = registers->sp + 8 * (u64)probe->stack_words;
    u64 return_address = return_address_at_entry(stack_pointer, registers);
    u32 depth = live_depth(&thread->record, stack_pointer);
    bool same_stack = stack_pointer == thread->last_stack_pointer;
    bool is_tail_call = same_stack && return_address == thread->last_return_address &&
                        continues(&thread->last_hit, probe);
#pragma unroll
    for (u32 level = 0; level < MPITRACE_MAX_DEPTH; level++) {
        struct mpitrace_frame *outer = &thread->record.frames[level];
        if (depth == level + 1 && outer->stack_pointer == stack_pointer) {
            /* The same place on the stack: a jump from that call, or a new call in its stead. */
            if (jumps_from(outer, probe, return_address))
                is_tail_call = true;
            else
                depth = level;
        }
    }
    trace_abandoned_call(registers, thread, depth);
    thread->record.depth = depth;
    thread->last_hit = *probe;
    thread->last_stack_pointer = is_tail_call ? 0 : stack_pointer;
    thread->last_return_address = return_address;
    if (is_tail_call)
        return 0;

    /* Another tracer's return probe, at the entry, has taken the address away. */
    if (probe->flags & MPITRACE_PROBE_INNER && is_trampoline(return_address))
        return_address = 0;
    struct mpitrace_site_key key = {return_address, slot, probe->function | pause_mark(rank)};
    struct mpitrace_site *site = find_site(&key, rank, depth);
    if (!site) {
        ADD(rank->dropped, 1);
        return 0;
    }
    u64 now = bpf_ktime_get_ns();
    if (!rank->first_hit_at)
        rank->first_hit_at = now;
    site->last_seen = now;
    ADD(site->calls, 1);
    read_arguments(registers, stack_pointer, &key, probe, depth, now);

    if (!(probe->flags & MPITRACE_PROBE_TIMED) || depth >= MPITRACE_MAX_DEPTH) {
        trace_call(registers, &key, depth, now, MPITRACE_CALL_UNTIMED, now, 0);
        return 0;
    }
#pragma unroll
    for (u32 level = 0; level < MPITRACE_MAX_DEPTH; level++) {
        if (depth == level) {
            struct mpitrace_frame *frame = &thread->record.frames[level];
            frame->stack_pointer = stack_pointer;
            frame->return_address = key.return_address;
            frame->entered_at = now;
            frame->function = probe->function;
            frame->flags = probe->flags | probe->variant << 8 | (key.function & MPITRACE_PAUSED);
            COMPILER_BARRIER();
            thread->record.depth = level + 1;
        }
    }
    return 0;
}

#if HAS_COOKIES

int on_entry(struct pt_regs *ctx)
{
    union {
        u64 cookie;
        struct mpitrace_probe probe;
    } hit = {.cookie = attach_cookie(ctx)};
    return enter(ctx, &hit.probe);
}

#else

BPF_HASH(addresses, struct mpitrace_address_key, struct mpitrace_probe, MAX_ADDRESSES);

static __always_inline struct mpitrace_address_key address_key(struct pt_regs *registers)
{
    u32 tag = MPITRACE_BLANK_TAG;
    OPAQUE(tag);
    u32 process = SHARES_EVENTS ? bpf_get_current_pid_tgid() >> 32 : 0;
    return (struct mpitrace_address_key){PROBE_ADDRESS(registers), process, tag};
}

/* The library has been loaded again elsewhere, and Python has yet to notice. */
static __always_inline void count_unknown_address(struct mpitrace_address_key *key)
{
    key->address = 0;
    struct mpitrace_probe *any = addresses.lookup(key);
    if (!any)
        return;
    u32 slot = any->slot;
    struct mpitrace_rank_totals *rank = ranks.lookup(&slot);
    if (rank)
        ADD(rank->dropped, 1);
}

int on_entry(struct pt_regs *ctx)
{
    struct mpitrace_address_key key = address_key(ctx);
    struct mpitrace_probe *found = addresses.lookup(&key);
    if (!found) {
        count_unknown_address(&key);
        return 0;
    }
    struct mpitrace_probe probe = *found;
    return enter(ctx, &probe);
}

#endif

/* Goes by the thread's own frames, so a return that fires twice or for a stranger does nothing. */
static __always_inline int leave(struct pt_regs *registers, struct mpitrace_thread_state *thread,
                                 u64 stack_pointer, int result)
{
    u64 now = bpf_ktime_get_ns();
    struct mpitrace_site_key key = {.slot = thread->slot};
    u64 entered_at = 0;
    bool is_mpi_time = false;
    u32 depth = thread->record.depth;
#pragma unroll
    for (u32 level = MPITRACE_MAX_DEPTH; level > 0; level--) {
        struct mpitrace_frame *frame = &thread->record.frames[level - 1];
        if (depth == level && frame->stack_pointer <= stack_pointer) {
            depth = level - 1;
            if (frame->stack_pointer == stack_pointer) {
                key.return_address = frame->return_address;
                key.function = frame->function | (frame->flags & MPITRACE_PAUSED);
                entered_at = frame->entered_at;
                is_mpi_time = depth == 0 && !(frame->flags & MPITRACE_PROBE_LIFECYCLE);
            }
        }
    }
    thread->record.depth = depth;
    if (!entered_at)
        return 0;
    struct mpitrace_function_key function = {key.slot, key.function & ~MPITRACE_PAUSED};
    u64 *restored = restored_at.lookup(&function);
    if (restored && entered_at < *restored)
        return 0;

    trace_call(registers, &key, depth, entered_at, MPITRACE_CALL_RETURNED, now, result);
    u64 duration = now - entered_at;
    thread->last_stack_pointer = 0;
    if (is_mpi_time)
        thread->record.mpi_ns += duration;
    struct mpitrace_site *site = sites.lookup(&key);
    if (!site)
        return 0;
    site->last_seen = now;
    if (!site->min_ns || duration < site->min_ns)
        site->min_ns = duration;
    if (duration > site->max_ns)
        site->max_ns = duration;
    if (result)
        ADD(site->errors, 1);
    ADD(site->total_ns, duration);
    ADD(site->histogram[bucket_of(duration)], 1);
    count_arguments(&key, depth, entered_at, result);
    return 0;
}

int on_return(struct pt_regs *ctx)
{
    u64 id = bpf_get_current_pid_tgid();
    struct mpitrace_thread_state *thread = threads.lookup(&id);
    return thread ? leave(ctx, thread, ctx->sp - RETURN_POPS, CALL_RESULT(ctx)) : 0;
}

static __always_inline int pass_exit(struct pt_regs *registers, struct mpitrace_exit *exit)
{
#if IS_AARCH64
    return 0; /* No exits are probed there. */
#else
    u64 id = bpf_get_current_pid_tgid();
    struct mpitrace_thread_state *thread = threads.lookup(&id);
    if (!thread)
        return 0;
    u32 slot = thread->slot;
    struct mpitrace_rank_totals *rank = ranks.lookup(&slot);
    if (!rank)
        return 0;
    rank->exit_hits++;
    if (exit->flags & MPITRACE_EXIT_SINGLE_STEPPED)
        rank->exit_single_steps++;
    if (!(exit->flags & MPITRACE_EXIT_ALWAYS) && !holds(registers, exit->condition))
        return 0;

    u64 result = exit->result_number;
    if (exit->flags & MPITRACE_EXIT_FROM_REGISTER)
        result += register_value(registers, exit->result_register);
    if (exit->flags & MPITRACE_EXIT_FROM_MEMORY)
        result = user_word(result);
    u64 frame = register_value(registers, exit->frame_register) + 8 * (s64)exit->frame_words;
    return leave(registers, thread, frame, result);
#endif
}

#if HAS_COOKIES

int on_exit(struct pt_regs *ctx)
{
    union {
        u64 cookie;
        struct mpitrace_exit exit;
    } hit = {.cookie = attach_cookie(ctx)};
    return pass_exit(ctx, &hit.exit);
}

#else

BPF_HASH(exit_addresses, struct mpitrace_address_key, struct mpitrace_exit, MAX_EXIT_ADDRESSES);

int on_exit(struct pt_regs *ctx)
{
    struct mpitrace_address_key key = address_key(ctx);
    struct mpitrace_exit *found = exit_addresses.lookup(&key);
    if (!found)
        return 0;
    struct mpitrace_exit exit = *found;
    return pass_exit(ctx, &exit);
}

#endif

/* Keeps the map of threads small when a program starts thousands of them. */
int on_thread_exit(void *ctx)
{
    u64 id = bpf_get_current_pid_tgid();
    forget_arguments(id);
    struct mpitrace_thread_state *thread = threads.lookup(&id);
    if (!thread)
        return 0;
    u32 slot = thread->slot;
    struct mpitrace_rank_totals *rank = ranks.lookup(&slot);
    if (rank && thread->record.mpi_ns > rank->ended_threads_ns)
        rank->ended_threads_ns = thread->record.mpi_ns;
    if (rank && thread->record.depth)
        thread->ended_at = bpf_ktime_get_ns();
    else
        threads.delete(&id);
    return 0;
}

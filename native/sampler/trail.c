/* SPDX-License-Identifier: Apache-2.0 */
#include "trail.h"

#include "confine.h"
#include "link.h"
#include "rule.h"

#include <stdlib.h>
#include <string.h>

enum { WORD = 8, PAGE = 4096, MAX_TRIALS = 512 };

bool trail_init(struct trail *trail, const struct rank *rank, const struct thread *thread,
                size_t reach)
{
    uint64_t anchor = thread->call.stack_pointer & ~(uint64_t)(PAGE - 1);
    *trail = (struct trail){.words = must_resize(NULL, 2 * reach, 1)};
    /* The stack may not go that far down. */
    for (size_t below = reach; anchor && !trail->bytes && below >= PAGE / 2; below /= 2) {
        trail->start = anchor - (below & ~(size_t)(PAGE - 1));
        trail->bytes = process_read(&rank->process, thread->tid, trail->start, trail->words,
                                    anchor + reach - trail->start);
    }
    return trail->bytes;
}

void trail_deinit(struct trail *trail)
{
    free(trail->words);
}

/* The function that a frame's call goes to. Its module is NULL if it goes through a pointer. */
static struct frame callee_of(struct process *process, const struct frame *caller)
{
    uint64_t address = call_target(process, caller);
    const struct mapping *mapping = process_mapping(process, address);
    if (!mapping)
        return (struct frame){0};
    return (struct frame){.module = mapping->module,
                          .offset = address - mapping->start + mapping->offset,
                          .address = address};
}

static bool leads_inwards(const struct walk *walk, struct process *process, int index)
{
    const struct frame *caller = &walk->frames[index];
    const struct module *inner = caller[-1].module;
    /* A library's entry points jump on within it, often through pointers. */
    return link_at(walk, process, index) >= LINK_POSSIBLE ||
           (caller->module != inner && callee_of(process, caller).module == inner);
}

/* Unwinds from the return address at `index`, if that word is one. */
static bool walk_from(struct walk *walk, struct rank *rank, const struct thread *thread,
                      const struct trail *trail, size_t index, int *trials)
{
    struct process *process = &rank->process;
    uint64_t address = plain_address(trail->words[index]);
    if (call_before(process, address, &(struct frame){0}) == NOT_A_CALL)
        return false;
#ifdef __x86_64__
    uint64_t stack_pointer = trail->start + (index + 1) * WORD;
#else
    /* The caller's frame record, which nearly always lies at the bottom of its frame. */
    uint64_t stack_pointer = index ? trail->words[index - 1] : 0;
#endif
    uint64_t skipped = stack_pointer - trail->start;
    if (skipped > trail->bytes || ++*trials > MAX_TRIALS)
        return false;
    struct capture capture = {.registers.pc = address - 1,
                              .stack = (const unsigned char *)trail->words + skipped,
                              .stack_bytes = trail->bytes - skipped,
                              .live = rank_live_stack(rank, thread)};
    register_set(&capture.registers, STACK_POINTER, stack_pointer);
    /* A stale chain often leads nowhere, which is no sign that a library has been loaded. */
    int64_t next_reading = process->next_reading;
    process->next_reading = INT64_MAX;
    walk_stack(walk, process, &capture);
    process->next_reading = next_reading;
    /* A zero in place of a return address ends a walk too, and stale memory has many. */
    const struct frame *last = walk->end == WALK_COMPLETE ? &walk->frames[walk->count - 1] : NULL;
    bool is_sound = last && last->module && rule_is_outermost(rule_at(last->module, last->offset));
    for (int i = 1; i < walk->count && is_sound; i++)
        is_sound = leads_inwards(walk, process, i);
    return is_sound;
}

static bool walk_above(struct walk *walk, struct rank *rank, const struct thread *thread,
                       const struct trail *trail, size_t first)
{
    int trials = 0;
    for (size_t index = first; index < trail->bytes / WORD; index++)
        if (walk_from(walk, rank, thread, trail, index, &trials))
            return true;
    return false;
}

/* Which line of it runs is not known, so its first byte stands for it. */
static void enter_function(struct walk *walk, struct frame function)
{
    if (!function.module || walk->count == MAX_FRAMES)
        return;
    uint64_t start = module_function_start(function.module, function.offset);
    memmove(walk->frames + 1, walk->frames, (size_t)walk->count++ * sizeof *walk->frames);
    walk->frames[0] = (struct frame){.module = function.module,
                                     .offset = start,
                                     .address = function.address - (function.offset - start)};
}

/* A function that was called through a pointer, as `main` is, shows in the last call that it made.
 */
static struct frame last_caller_inside(const struct walk *outer, struct rank *rank,
                                       const struct thread *thread, const struct trail *trail,
                                       size_t below)
{
    static struct walk longer;
    int trials = 0;
    for (size_t index = below; index-- > 0 && below - index < PAGE / WORD;)
        if (walk_from(&longer, rank, thread, trail, index, &trials) &&
            longer.count == outer->count + 1 &&
            longer.frames[1].address == outer->frames[0].address)
            return longer.frames[0];
    return (struct frame){0};
}

bool trail_walk_live(struct walk *walk, struct rank *rank, const struct thread *thread,
                     const struct trail *earlier)
{
    struct trail trail = {earlier->start, 0, must_resize(NULL, earlier->bytes, 1)};
    trail.bytes =
        process_read(&rank->process, thread->tid, trail.start, trail.words, earlier->bytes);
    size_t changed = 0;
    while (changed < trail.bytes / WORD && trail.words[changed] == earlier->words[changed])
        changed++;
    bool is_found = walk_above(walk, rank, thread, &trail, changed);
    if (is_found) {
        struct frame callee = callee_of(&rank->process, &walk->frames[0]);
        enter_function(
            walk, callee.module ? callee : last_caller_inside(walk, rank, thread, &trail, changed));
    }
    trail_deinit(&trail);
    return is_found;
}

bool trail_walk_latest(struct walk *walk, struct rank *rank, const struct thread *thread,
                       const struct trail *trail)
{
    if (!walk_above(walk, rank, thread, trail, 0))
        return false;
    /* Frames inside the C library are often stale, as the dynamic linker's are after a call. */
    int first = walk_activity(walk).program_frame;
    if (first > 0) {
        walk->count -= first;
        memmove(walk->frames, walk->frames + first, (size_t)walk->count * sizeof *walk->frames);
    }
    enter_function(walk, callee_of(&rank->process, &walk->frames[0]));
    return true;
}

#include "weave.h"

#include "python.h"

#include <string.h>

static bool evaluates(const struct python *python, const struct frame *frame)
{
    return frame->module == python->host &&
           module_function_start(frame->module, frame->offset) == python->layout.evaluate;
}

static bool is_interpreters(const struct python *python, const struct frame *frame)
{
    return python->is_embedded ? evaluates(python, frame) : frame->module == python->host;
}

/* The first of the interpreter's frames from `index` outwards, or the count. */
static int interpreters_from(const struct walk *walk, const struct python *python, int index)
{
    while (index < walk->count && !is_interpreters(python, &walk->frames[index]))
        index++;
    return index;
}

/* Whether the call that the interpreter made in frame `caller` is still under way. The stack from
 * its return address out to the evaluating frame rests meanwhile, and any later call overwrites
 * it. What lies beyond the copy was read just now. */
static bool is_under_way(const struct walk *walk, const struct process *process, pid_t tid,
                         const struct capture *capture, int caller)
{
    enum { RETURN_BYTES = 16, COMPARED_BYTES = 2048 };
    if (!capture || caller == walk->count)
        return true;
    int outer = caller;
    while (outer < walk->count && walk->frames[outer].module == process->python->host &&
           !evaluates(process->python, &walk->frames[outer]))
        outer++;
    if (outer == walk->count || walk->frames[outer].module != process->python->host)
        outer = caller;
    uint64_t start = walk->frames[caller].stack_pointer - RETURN_BYTES;
    uint64_t bytes = walk->frames[outer].stack_pointer - start;
    uint64_t skipped = start - capture->registers.value[STACK_POINTER];
    if (skipped >= capture->stack_bytes)
        return walk->frames[caller].is_live;
    unsigned char present[COMPARED_BYTES];
    bytes = bytes < sizeof present ? bytes : sizeof present;
    bytes = bytes < capture->stack_bytes - skipped ? bytes : capture->stack_bytes - skipped;
    return process_read(process, tid, start, present, bytes) == bytes &&
           !memcmp(present, capture->stack + skipped, bytes);
}

struct weaving {
    struct python *python;
    const struct python_stack *stack;
    int next; /* of the Python frames */
    struct frame frames[MAX_FRAMES];
    int count;
};

static void add(struct weaving *weaving, struct frame frame)
{
    if (weaving->count < MAX_FRAMES)
        weaving->frames[weaving->count++] = frame;
    else
        weaving->frames[MAX_FRAMES - 1] = (struct frame){0};
}

/* A comprehension has a frame of its own, but is a part of its caller's statement to a reader. */
static bool is_part_of(const struct python *python, const struct python_instruction *inner,
                       const struct python_instruction *outer)
{
    const struct python_place *caller = &python->code.places[outer->place];
    return inner->is_anonymous && (unsigned)inner->first_line - (unsigned)caller->line <= 1 &&
           !strcmp(python->code.places[inner->place].file, caller->file);
}

/* Adds the Python frames of so many calls from C. */
static void add_calls(struct weaving *weaving, int calls)
{
    const struct python_stack *stack = weaving->stack;
    while (calls > 0 && weaving->next < stack->count) {
        const struct python_frame *frame = &stack->frames[weaving->next++];
        if (weaving->next == stack->count ||
            !is_part_of(weaving->python, frame->instruction, frame[1].instruction))
            add(weaving, (struct frame){.module = &weaving->python->places,
                                        .offset = frame->instruction->place});
        calls -= frame->is_entry;
    }
}

/* Leaves out the native frames before `first`. */
static void merge(struct walk *walk, struct python *python, const struct python_stack *stack,
                  int first)
{
    static struct weaving weaving;
    weaving.python = python;
    weaving.stack = stack;
    weaving.next = weaving.count = 0;
    int hosts = 0;
    int last = -1;
    for (int i = first; i < walk->count; i++) {
        hosts += evaluates(python, &walk->frames[i]);
        last = is_interpreters(python, &walk->frames[i]) ? i : last;
    }
    /* A thread that runs has most likely changed at its inner end. */
    int surplus = 0;
    if (walk->end == WALK_COMPLETE && stack->is_whole) {
        surplus = -hosts;
        for (int i = 0; i < stack->count; i++)
            surplus += stack->frames[i].is_entry;
    }
    int twins = walk->twins.index;
    for (int i = first; i < walk->count; i++) {
        const struct frame *frame = &walk->frames[i];
        if (i == twins)
            walk->twins.index = weaving.count;
        if (!is_interpreters(python, frame)) {
            add(&weaving, *frame);
        } else if (evaluates(python, frame) || i == last) {
            /* The function's seldom used part lies elsewhere, and so may be missed. */
            surplus += evaluates(python, frame);
            add_calls(&weaving, surplus);
            surplus = surplus < 0 ? surplus : 0;
        }
    }
    if (weaving.count && !weaving.next)
        add(&weaving, (struct frame){0});
    add_calls(&weaving, MAX_PYTHON_FRAMES);
    if (!stack->is_whole)
        add(&weaving, (struct frame){0});
    walk->count = weaving.count;
    memcpy(walk->frames, weaving.frames, (size_t)weaving.count * sizeof *walk->frames);
}

/* A walk that breaks off in the program, as in code that was compiled at run time, may have been
 * called from Python. Anywhere else, more frames would turn an unknown activity into a wrong one.
 */
static bool may_hide_python(const struct walk *walk)
{
    const struct module *last = walk->count ? walk->frames[walk->count - 1].module : NULL;
    return walk->end != WALK_COMPLETE && (!last || last->role == ROLE_PROGRAM);
}

bool weave_python(struct walk *walk, struct process *process, pid_t tid,
                  const struct capture *capture)
{
    static struct python_stack stack;
    struct python *python = python_of(process);
    if (!python)
        return false;
    const int innermost = interpreters_from(walk, python, 0);
    if (innermost == walk->count && !may_hide_python(walk))
        return false;
    if (!python_read(&stack, process, tid)) {
        for (int i = innermost; i < walk->count; i++)
            python->has_failed |= evaluates(python, &walk->frames[i]);
        return false;
    }

    struct activity activity = walk_activity(walk);
    bool *calls_mpi = &stack.frames[0].instruction->calls_mpi;
    int first = 0;
    if (activity.call) {
        if (activity.program_frame < 0)
            return false;
        int caller = interpreters_from(walk, python, activity.program_frame);
        if (!is_under_way(walk, process, tid, capture, caller))
            return false;
        *calls_mpi |= caller == innermost;
    } else if (capture && (!innermost || !is_under_way(walk, process, tid, capture, innermost))) {
        /* The line is a moment newer than the sample. That does no harm to the shares, unless it
         * is one that waits in MPI, and so would draw the time from before it. */
        if (*calls_mpi || capture->is_in_mpi_now || !activity.known)
            return false;
        first = innermost;
    }
    merge(walk, python, &stack, first);
    return true;
}

#include "walk.h"

#include "link.h"
#include "rule.h"

#include <string.h>
#include <strings.h>

enum { MAX_GUESSES = 64, MAX_TRIALS = 256, MAX_STEPS = 4096, WORD = 8 };

static bool is_probe_page(const struct mapping *mapping)
{
    return !strncmp(mapping->path, "[uprobes", 8);
}

static bool return_to(struct process *process, struct registers *registers, uint64_t address,
                      uint64_t stack_pointer)
{
    struct frame callee;
    if (call_before(process, plain_address(address), &callee) == NOT_A_CALL)
        return false;
    registers->pc = plain_address(address);
    registers->value[STACK_POINTER] = stack_pointer;
    return true;
}

/* Code with no CFI: a stub or a probe's displaced instruction, which has no frame yet, or else
 * something that may keep a frame pointer. */
static enum step step_without_cfi(struct process *process, const struct capture *capture,
                                  struct registers *registers, bool is_innermost, bool has_frame)
{
    uint64_t stack = registers->value[STACK_POINTER];
    uint64_t frame = registers->value[FRAME_POINTER];
    uint64_t address = registers->value[RETURN_ADDRESS];
    uint64_t outer_frame;
    if (is_innermost && (register_is_known(registers, RETURN_ADDRESS)
                             ? return_to(process, registers, address, stack)
                             : capture_read(capture, stack, &address) &&
                                   return_to(process, registers, address, stack + WORD)))
        return STEP_DONE;
    if (!has_frame || !register_is_known(registers, FRAME_POINTER) || frame < stack ||
        !capture_read(capture, frame, &outer_frame) ||
        !capture_read(capture, frame + WORD, &address) ||
        !return_to(process, registers, address, frame + 2ULL * WORD))
        return STEP_FAILED;
    registers->value[FRAME_POINTER] = outer_frame;
    return STEP_DONE;
}

/* Makes room in the middle, since the outermost frames give a stack its place in a tree. */
static void leave_gap(struct walk *walk)
{
    enum { INNER = MAX_FRAMES / 2, OUTER = MAX_FRAMES / 4 };
    walk->frames[INNER] = (struct frame){0};
    memmove(walk->frames + INNER + 1, walk->frames + MAX_FRAMES - OUTER,
            OUTER * sizeof *walk->frames);
    walk->count = INNER + 1 + OUTER;
}

/* Whether the live stack was read since this was last asked. */
static bool went_live(const struct capture *capture)
{
    bool was_used = capture->live && capture->live->was_used;
    if (was_used)
        capture->live->was_used = false;
    return was_used;
}

/* Adds frames until it can go no further, and leaves `registers` at the last one. */
static enum step add_frames(struct walk *walk, struct process *process,
                            const struct capture *capture, struct registers *registers)
{
    bool interrupted = walk->count == 0;
    walk->end = WALK_LOST;
    for (int steps = 0; steps < MAX_STEPS; steps++) {
        const struct mapping *mapping = process_mapping(process, registers->pc);
        if (!mapping && !walk->guessed && process_refresh(process))
            mapping = process_mapping(process, registers->pc);
        if (!mapping)
            return STEP_FAILED;
        if (is_probe_page(mapping) && !interrupted) {
            walk->end = WALK_RETURN_PROBE;
            return STEP_FAILED;
        }
        if (walk->count == MAX_FRAMES)
            leave_gap(walk);
        struct frame *frame = &walk->frames[walk->count++];
        *frame = (struct frame){.module = mapping->module,
                                .address = registers->pc - !interrupted,
                                .stack_pointer = registers->value[STACK_POINTER],
                                .is_live = went_live(capture)};
        const struct rule *rule = NULL;
        if (frame->module) {
            frame->offset = frame->address - mapping->start + mapping->offset;
            rule = rule_at(frame->module, frame->offset);
            frame->mpi_name = rule->mpi_name;
            frame->mpi_callee = interrupted ? NULL : rule->mpi_callee;
        }
        bool has_cfi = rule && rule->has_cfi;
        bool was_interrupted = interrupted;
        interrupted = has_cfi && rule->is_signal_frame;
        enum step step = has_cfi ? rule_apply(rule, capture, registers)
                                 : step_without_cfi(process, capture, registers, was_interrupted,
                                                    !is_probe_page(mapping));
        if (step == STEP_OUTERMOST || (step == STEP_DONE && registers->pc == 0)) {
            walk->end = WALK_COMPLETE;
            return STEP_OUTERMOST;
        }
        if (step == STEP_BEYOND_COPY)
            walk->end = WALK_TRUNCATED;
        if (step != STEP_DONE)
            return step;
    }
    return STEP_FAILED;
}

/* /proc gives a sleeping thread's stack pointer but not its frame pointer. That points just below
 * a return address, which must follow a call that can have led here, and must lead on to the
 * outermost frame. Direct calls are the better evidence, so they go first. */
static void guess_frame_pointer(struct walk *walk, struct process *process,
                                const struct capture *capture, const struct registers *stuck)
{
    const int count = walk->count;
    const struct frame last = walk->frames[count - 1];
    const uint64_t function = module_function_start(last.module, last.offset);
    struct capture copy = *capture;
    int guesses = 0;
    copy.live = NULL;
    walk->guessed = true;
    for (int direct = 1; direct >= 0; direct--) {
        uint64_t address;
        for (uint64_t slot = stuck->value[STACK_POINTER] + WORD;
             guesses < MAX_GUESSES && capture_read(&copy, slot, &address); slot += WORD) {
            struct frame callee = {0};
            enum call_kind kind = call_before(process, address, &callee);
            bool leads_here = callee.module == last.module && callee.offset == function;
            if (direct ? kind != CALL_DIRECT || !leads_here
                       : kind == NOT_A_CALL || kind == CALL_DIRECT)
                continue;
            struct registers registers = *stuck;
            register_set(&registers, FRAME_POINTER, slot - WORD);
            walk->count = count - 1;
            guesses++;
            add_frames(walk, process, capture, &registers);
            if (walk->end == WALK_COMPLETE || (direct && walk->end != WALK_LOST))
                return;
        }
    }
    walk->frames[count - 1] = last;
    walk->count = count;
    walk->end = WALK_LOST;
}

/* The search for what one walk's return probes have hidden. */
struct search {
    struct walk *walk;
    struct process *process;
    const struct capture *capture;
    int trials;
};

static void pass_return_probe(struct search *search, const struct registers *stuck);

/* Walks on from frame `index` as if that had `address`. Returns how well it fits, or 0. */
static int try_return(struct search *search, /* NOLINT(misc-no-recursion): the trials bound it */
                      const struct registers *stuck, int index, uint64_t address)
{
    struct walk *walk = search->walk;
    struct registers registers = *stuck;
    registers.pc = address;
    walk->count = index;
    walk->twins.count = 0;
    search->trials++;
    went_live(search->capture);
    add_frames(walk, search->process, search->capture, &registers);
    if (walk->end == WALK_RETURN_PROBE)
        pass_return_probe(search, &registers);
    enum link link = link_at(walk, search->process, index + 1);
    if (walk->end == WALK_COMPLETE && link >= LINK_POSSIBLE)
        return 2 * (int)link + 1;
    return link == LINK_PROVEN ? 2 * LINK_PROVEN : 0;
}

static bool is_twin(const struct frame *a, const struct frame *b)
{
    return a->module == b->module && a->mpi_callee == b->mpi_callee &&
           module_function_start(a->module, a->offset) ==
               module_function_start(b->module, b->offset);
}

/* The kernel keeps the return address, but all else is in place. Of the sites that call this
 * function, the right one has a frame that leads on to a call of its own function. */
static void pass_return_probe(struct search *search, /* NOLINT(misc-no-recursion): as above */
                              const struct registers *stuck)
{
    struct walk *walk = search->walk;
    struct process *process = search->process;
    const int index = walk->count;
    const char *name = walk->frames[index - 1].mpi_name;
    struct twins twins = {.index = index};
    struct frame best = {0};
    int best_fit = 0;
    bool is_in_doubt = false;
    bool wants_more = false;
    for (size_t i = 0; i < process->hidden_count && search->trials < MAX_TRIALS; i++) {
        struct frame callee = {0};
        if (call_before(process, process->hidden_returns[i], &callee) == NOT_A_CALL ||
            (name && callee.mpi_name && strcasecmp(name, callee.mpi_name) != 0))
            continue;
        int fit = try_return(search, stuck, index, process->hidden_returns[i]);
        wants_more |= walk->end == WALK_TRUNCATED;
        if (fit > best_fit) {
            best = walk->frames[index];
            best_fit = fit;
            is_in_doubt = false;
            twins.count = 0;
        } else if (fit && fit == best_fit) {
            is_in_doubt |= !is_twin(&best, &walk->frames[index]);
            if (twins.count < MAX_TWINS)
                twins.offsets[twins.count++] = walk->frames[index].offset;
        }
    }
    /* The true site may be one whose frame lay beyond the copy. */
    is_in_doubt |= wants_more && best_fit < 2 * LINK_PROVEN;
    if (best_fit && !is_in_doubt && search->trials < MAX_TRIALS) {
        try_return(search, stuck, index, best.address + 1);
        if (!walk->twins.count)
            walk->twins = twins;
    } else {
        walk->count = index;
        walk->twins.count = 0;
        walk->end = wants_more && !search->capture->live ? WALK_TRUNCATED : WALK_RETURN_PROBE;
    }
}

/* The thread may have left the frames that were read from its live stack. */
static void check_live_frames(struct walk *walk, struct process *process,
                              const struct capture *capture)
{
    int first = 1;
    while (first < walk->count && !walk->frames[first].is_live)
        first++;
    if (first >= walk->count)
        return;
    enum link worst = link_at(walk, process, first);
    for (int i = first + 1; capture->has_run_on && i < walk->count && worst >= LINK_POSSIBLE; i++)
        if (walk->frames[i].address != walk->frames[i - 1].address)
            worst = link_at(walk, process, i);
    if (capture->has_run_on ? worst < LINK_POSSIBLE || walk->end != WALK_COMPLETE
                            : worst == LINK_NONE) {
        walk->count = first;
        walk->end = WALK_TRUNCATED;
    }
}

void walk_stack(struct walk *walk, struct process *process, const struct capture *capture)
{
    struct registers registers = capture->registers;
    walk->count = walk->twins.count = 0;
    walk->guessed = false;
    if (add_frames(walk, process, capture, &registers) == STEP_UNKNOWN_REGISTER &&
        !register_is_known(&registers, FRAME_POINTER))
        guess_frame_pointer(walk, process, capture, &registers);
    else if (walk->end == WALK_RETURN_PROBE)
        pass_return_probe(&(struct search){walk, process, capture, 0}, &registers);
    check_live_frames(walk, process, capture);
}

static bool has_role(const struct frame *frame, enum role role)
{
    return frame->module && frame->module->role == role;
}

static int program_frame_from(const struct walk *walk, int index)
{
    for (; index < walk->count; index++) {
        const struct frame *frame = &walk->frames[index];
        if (has_role(frame, ROLE_PROGRAM) && !module_is_stub(frame->module, frame->offset))
            return index;
    }
    return -1;
}

/* The call instruction names a function that has jumped elsewhere and left no frame. */
const char *walk_call_at(const struct walk *walk, int index)
{
    const struct frame *frame = &walk->frames[index];
    if (frame->mpi_name)
        return frame->mpi_name;
    bool may_be_mpi = !frame->module || frame->module->mpi.is_mpi || has_role(frame, ROLE_MPI);
    return may_be_mpi && index + 1 < walk->count ? frame[1].mpi_callee : NULL;
}

struct activity walk_activity(const struct walk *walk)
{
    bool in_mpi_library = false;
    for (int i = walk->count - 1; i >= 0; i--) {
        const char *call = walk_call_at(walk, i);
        if (call)
            return (struct activity){true, call, program_frame_from(walk, i + 1)};
        in_mpi_library |= has_role(&walk->frames[i], ROLE_MPI);
    }
    struct activity activity = {.program_frame = program_frame_from(walk, 0)};
    if (walk->end == WALK_COMPLETE) {
        activity.known = !in_mpi_library;
    } else if (activity.program_frame >= 0 && !in_mpi_library) {
        /* The unseen frames may be MPI's, if it is linked in or its network layer was reached. */
        const struct frame *outermost = &walk->frames[walk->count - 1];
        activity.known = !walk->frames[activity.program_frame].module->mpi.is_mpi &&
                         !has_role(outermost, ROLE_NETWORK);
    }
    return activity;
}

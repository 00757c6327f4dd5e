#include "walk.h"

#include "rule.h"

#include <string.h>

enum { MAX_GUESSES = 64, WORD = 8 };

static bool is_probe_page(const struct mapping *mapping)
{
    return !strncmp(mapping->path, "[uprobes", 8);
}

/* How a call that returns to `address` was made; `*callee` is set for a direct one. */
static enum call_kind call_before(struct process *process, uint64_t address, struct frame *callee)
{
    const struct mapping *mapping = process_mapping(process, address);
    if (!mapping || !mapping->module)
        return NOT_A_CALL;
    callee->module = mapping->module;
    return module_call_before(mapping->module, address - mapping->start + mapping->offset,
                              &callee->offset, &callee->mpi_name);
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

/* Adds frames until it can go no further, and leaves `registers` at the last one. */
static enum step add_frames(struct walk *walk, struct process *process,
                            const struct capture *capture, struct registers *registers)
{
    bool interrupted = walk->count == 0;
    walk->end = WALK_LOST;
    while (walk->count < MAX_FRAMES) {
        const struct mapping *mapping = process_mapping(process, registers->pc);
        if (!mapping && !walk->guessed && process_refresh(process))
            mapping = process_mapping(process, registers->pc);
        if (!mapping)
            return STEP_FAILED;
        if (is_probe_page(mapping) && !interrupted) {
            walk->end = WALK_RETURN_PROBE;
            return STEP_FAILED;
        }
        struct frame *frame = &walk->frames[walk->count++];
        *frame = (struct frame){.module = mapping->module};
        const struct rule *rule = NULL;
        if (frame->module) {
            frame->offset = registers->pc - mapping->start + mapping->offset - !interrupted;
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
    int guesses = 0;
    walk->guessed = true;
    for (int direct = 1; direct >= 0; direct--) {
        uint64_t address;
        for (uint64_t slot = stuck->value[STACK_POINTER] + WORD;
             guesses < MAX_GUESSES && capture_read(capture, slot, &address); slot += WORD) {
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

void walk_stack(struct walk *walk, struct process *process, const struct capture *capture)
{
    struct registers registers = capture->registers;
    walk->count = 0;
    walk->guessed = false;
    if (add_frames(walk, process, capture, &registers) == STEP_UNKNOWN_REGISTER &&
        !register_is_known(&registers, FRAME_POINTER))
        guess_frame_pointer(walk, process, capture, &registers);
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
static const char *call_in(const struct walk *walk, int index)
{
    const struct frame *frame = &walk->frames[index];
    if (frame->mpi_name)
        return frame->mpi_name;
    bool may_be_mpi = !frame->module || frame->module->mpi.is_mpi || has_role(frame, ROLE_MPI);
    return may_be_mpi && index + 1 < walk->count ? frame[1].mpi_callee : NULL;
}

struct activity walk_activity(const struct walk *walk)
{
    bool truncated = walk->end == WALK_TRUNCATED;
    bool in_mpi_library = false;
    for (int i = walk->count - 1; i >= 0; i--) {
        const char *call = call_in(walk, i);
        if (call) {
            int site = program_frame_from(walk, i + 1);
            return (struct activity){true, truncated && site < 0, call, site};
        }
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
    activity.wants_more = truncated && !activity.known;
    return activity;
}

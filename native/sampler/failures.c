/* SPDX-License-Identifier: Apache-2.0 */
#include "failures.h"

#include "link.h"
#include "rule.h"
#include "weave.h"

#include <signal.h>
#include <stddef.h>
#include <string.h>

enum { WORD = 8, STACK_COPY_BYTES = 1 << 20, MAX_BASE_CLASSES = 8 };

/* The offset is from the stack pointer that a signal handler returns to. */
#ifdef __x86_64__
enum { GENERAL_REGISTERS = RETURN_ADDRESS, SIGINFO_OFFSET = 304 };
#else
enum { GENERAL_REGISTERS = REGISTER_COUNT, SIGINFO_OFFSET = 0 };
#endif

static uint64_t word_at(const struct rank *rank, uint64_t address)
{
    uint64_t word = 0;
    process_read(&rank->process, rank->process.pid, address, &word, sizeof word);
    return word;
}

static void read_text(const struct rank *rank, uint64_t address, uint8_t *text, size_t room)
{
    memset(text, 0, room);
    process_read(&rank->process, rank->process.pid, address, text, room - 1);
    size_t length = strlen((const char *)text);
    memset(text + length, 0, room - length);
}

/*
 * Calling what() would run the program's code. But a type_info has its name and then its one base
 * after its first word, and there the standard exceptions have their text.
 */
static void read_exception(const struct rank *rank, struct mpitrace_failure *failure)
{
    uint64_t type = failure->thrown_type;
    read_text(rank, word_at(rank, type + WORD), failure->type, sizeof failure->type);
    for (int i = 0; type && i < MAX_BASE_CLASSES; i++, type = word_at(rank, type + 2ULL * WORD)) {
        uint8_t name[32];
        read_text(rank, word_at(rank, type + WORD), name, sizeof name);
        if (!strcmp((char *)name, "St13runtime_error") || !strcmp((char *)name, "St11logic_error"))
            read_text(rank, word_at(rank, failure->thrown_object + WORD), failure->text,
                      sizeof failure->text);
    }
}

/* After a call through a wild pointer, the caller's frame is the first that can be known. */
static void leave_wild_call(struct rank *rank, struct registers *registers)
{
#ifdef __x86_64__
    uint64_t address = word_at(rank, registers->value[STACK_POINTER]);
    uint64_t popped = WORD;
#else
    uint64_t address = plain_address(registers->value[RETURN_ADDRESS]);
    uint64_t popped = 0;
#endif
    if (call_before(&rank->process, address, &(struct frame){0}) == NOT_A_CALL)
        return;
    registers->pc = address - 1;
    registers->value[STACK_POINTER] += popped;
}

/*
 * The recorder sees few of the faults of a runtime that lives on them. If the handler of a later
 * one ends the rank, that fault's details are still in its signal frame, unless it asked for none.
 */
static void trace_back_to_fault(struct rank *rank, struct walk *walk,
                                struct mpitrace_failure *failure)
{
    for (int i = walk->count - 2; i > 0; i--) {
        const struct frame *frame = &walk->frames[i];
        siginfo_t signal = {0};
        if (!frame->module || !rule_at(frame->module, frame->offset)->is_signal_frame)
            continue;
        process_read(&rank->process, rank->process.pid, frame->stack_pointer + SIGINFO_OFFSET,
                     &signal, sizeof signal);
        bool is_fault = signal.si_signo == SIGSEGV || signal.si_signo == SIGBUS ||
                        signal.si_signo == SIGFPE || signal.si_signo == SIGILL;
        if (!is_fault || signal.si_errno || signal.si_code <= 0 || signal.si_code > SI_KERNEL)
            continue;
        failure->kind = MPITRACE_FAILURE_SIGNAL;
        failure->flags &= MPITRACE_FAILURE_HANDLED;
        failure->number = signal.si_signo;
        failure->signal_code = signal.si_code;
        failure->address = (uintptr_t)signal.si_addr;
        walk->count -= i + 1;
        memmove(walk->frames, frame + 1, (size_t)walk->count * sizeof *frame);
        return;
    }
}

static uint32_t store_failed_stack(struct rank *rank, struct mpitrace_failure *failure)
{
    static struct walk walk;
    static unsigned char copy[STACK_COPY_BYTES];
    const struct thread *known = rank_thread(rank, failure->tid);
    const struct thread thread = {.tid = known ? known->tid : (pid_t)failure->tid};
    struct capture capture = {
        .registers.pc = failure->pc, .stack = copy, .live = rank_live_stack(rank, &thread)};
    for (unsigned i = 0; i < GENERAL_REGISTERS; i++)
        register_set(&capture.registers, i, failure->registers[i]);
    rank_read_mappings(rank);
    if (!process_mapping(&rank->process, failure->pc))
        leave_wild_call(rank, &capture.registers);
    /* Nothing lies at the pointer of a stack that has overflowed, and the live stack then serves.
     */
    capture.stack_bytes = process_read(&rank->process, thread.tid,
                                       capture.registers.value[STACK_POINTER], copy, sizeof copy);
    walk_stack(&walk, &rank->process, &capture);
    trace_back_to_fault(rank, &walk, failure);
    /* A function's first byte stands for all of it, so its second must stand for that line. */
    struct frame *inner = &walk.frames[0];
    if (walk.count && inner->module)
        inner->offset += module_function_start(inner->module, inner->offset) == inner->offset;
    weave_python(&walk, &rank->process, thread.tid, NULL);
    return rank_store_walk(rank, &walk);
}

void failures_collect(struct rank *rank)
{
    struct table_head head;
    struct mpitrace_failure failure;
    if (!read_head(rank->table, &head))
        return;
    struct mpitrace_section section = find_section(&head, MPITRACE_SECTION_FAILURES);
    if (section.count <= rank->failures_read || section.element_size != sizeof failure ||
        !read_elements(rank->table, section, section.count - 1, 1, &failure, sizeof failure))
        return;
    rank->failures_read = section.count;
    rank_read_threads(rank);
    failure.stack = store_failed_stack(rank, &failure);
    if (failure.kind == MPITRACE_FAILURE_SIGNAL && failure.number == SIGABRT && failure.thrown_type)
        read_exception(rank, &failure);
    ssize_t written = pwrite(rank->table, &failure, sizeof failure,
                             (off_t)(section.offset + (section.count - 1) * sizeof failure));
    (void)written;
}

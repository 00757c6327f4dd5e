#include "link.h"

enum call_kind call_before(struct process *process, uint64_t address, struct frame *callee)
{
    const struct mapping *mapping = process_mapping(process, address);
    if (!mapping || !mapping->module)
        return NOT_A_CALL;
    callee->module = mapping->module;
    return module_call_before(mapping->module, address - mapping->start + mapping->offset,
                              &callee->offset, &callee->mpi_name);
}

/* Where the dynamic loader has pointed a call through a slot, or 0. */
static uint64_t bound_target(const struct process *process, const struct frame *caller,
                             const struct frame *stub)
{
    int64_t distance;
    uint64_t target = 0;
    enum call_kind kind = decode_call(caller->module->image + caller->offset + 1, &distance);
    uint64_t slot = caller->address + 1 + (uint64_t)distance;
    if (kind == CALL_DIRECT)
        slot = decode_stub(stub->module->image + stub->offset, slot);
    process_read(process, process->pid, slot, &target, sizeof target);
    return target;
}

/* Looks at each byte, not each instruction, and so may find a jump where there is none. */
static bool may_jump_to(const struct frame *callee, const struct frame *inner, uint64_t start)
{
    enum { MAX_SEARCHED_BYTES = 16384 };
    const struct module *module = callee->module;
    for (uint64_t at = callee->offset;
         at < callee->offset + MAX_SEARCHED_BYTES && at + JUMP_BYTES <= module->image_bytes; at++) {
        int64_t distance = decode_jump(module->image + at);
        uint64_t target = at + (uint64_t)distance;
        if (distance && (module_is_stub(module, target) ||
                         (module == inner->module && target >= start && target <= inner->offset)))
            return module_function_start(module, at) == callee->offset;
    }
    return false;
}

uint64_t call_target(struct process *process, const struct frame *caller)
{
    struct frame callee = {0};
    enum call_kind kind = call_before(process, caller->address + 1, &callee);
    if (callee.module != caller->module || kind == NOT_A_CALL || kind == CALL_INDIRECT)
        return 0;
    return kind == CALL_DIRECT ? caller->address + callee.offset - caller->offset
                               : bound_target(process, caller, &callee);
}

enum link link_at(const struct walk *walk, struct process *process, int index)
{
    if (index >= walk->count)
        return LINK_NONE;
    const struct frame *caller = &walk->frames[index];
    const struct frame *inner = caller - 1;
    struct frame callee = {0};
    if (!caller->module || !inner->module)
        return LINK_POSSIBLE;
    enum call_kind kind = call_before(process, caller->address + 1, &callee);
    if (kind == NOT_A_CALL || callee.module != caller->module)
        return LINK_NONE;
    if (kind == CALL_INDIRECT)
        return LINK_POSSIBLE;
    if (kind == CALL_THROUGH_SLOT) {
        uint64_t target = bound_target(process, caller, &callee);
        const struct mapping *mapping = process_mapping(process, target);
        if (!mapping || !mapping->module)
            return LINK_POSSIBLE;
        callee.module = mapping->module;
        callee.offset = target - mapping->start + mapping->offset;
    }
    uint64_t start = module_function_start(inner->module, inner->offset);
    if (callee.module == inner->module && callee.offset == start)
        return LINK_PROVEN;
    return may_jump_to(&callee, inner, start) ? LINK_POSSIBLE : LINK_UNLIKELY;
}

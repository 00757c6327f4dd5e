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

enum link link_at(const struct walk *walk, struct process *process, int index)
{
    if (index >= walk->count)
        return LINK_NONE;
    const struct frame *caller = &walk->frames[index];
    const struct frame *inner = caller - 1;
    struct frame callee = {0};
    enum call_kind kind = call_before(process, caller->address + 1, &callee);
    if (kind == NOT_A_CALL || callee.module != caller->module)
        return LINK_NONE;
    if (kind == CALL_INDIRECT || !inner->module)
        return LINK_POSSIBLE;
    uint64_t start = module_function_start(inner->module, inner->offset);
    bool leads_there =
        kind == CALL_DIRECT
            ? callee.module == inner->module && callee.offset == start
            : bound_target(process, caller, &callee) == inner->address - (inner->offset - start);
    return leads_there ? LINK_PROVEN : LINK_JUMPED;
}

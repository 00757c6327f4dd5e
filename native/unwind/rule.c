#include "rule.h"

#include <dwarf.h>
#include <stdlib.h>

enum { CACHE_BITS = 14, MAX_OPERANDS = 16, MAX_OPERATIONS = 64 };

static const unsigned saved_registers[SAVED_COUNT] = {SAVED_REGISTERS};

static struct recipe expression(const Dwarf_Op *operations, size_t count)
{
    if (count == 0 || count > MAX_OPERATIONS)
        return (struct recipe){.kind = UNDEFINED};
    return (struct recipe){EXPRESSION, (unsigned)count, .operations = operations};
}

/* libdw builds the simple cases in `brief`, and keeps real expressions as long as the CFI. */
static struct recipe register_recipe(Dwarf_Frame *frame, unsigned number)
{
    Dwarf_Op brief[3];
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_frame_register(frame, (int)number, brief, &operations, &count) != 0 || !operations)
        return (struct recipe){.kind = SAME};
    if (operations != brief)
        return expression(operations, count);
    /* Some versions of libdw take rbx for undefined where the file says nothing. */
    if (count == 0)
        return (struct recipe){.kind = number == RETURN_ADDRESS ? UNDEFINED : SAME};
    if (brief[0].atom == DW_OP_regx)
        return (struct recipe){REGISTER_PLUS_OFFSET, (unsigned)brief[0].number, .offset = 0};
    if (brief[count - 1].atom == DW_OP_stack_value)
        return (struct recipe){.kind = UNDEFINED};
    return (struct recipe){AT_FRAME_OFFSET, 0, .offset = count > 1 ? (int64_t)brief[1].number : 0};
}

static void compile(struct rule *rule, const struct module *module, uint64_t offset)
{
    uint64_t address;
    uint64_t target;
    Dwarf_Frame *frame;
    Dwarf_Op *operations;
    size_t count;
    *rule = (struct rule){.module_number = module->number, .offset = offset};
    if (!elf_address_of(module->elf, offset, &address))
        return;
    rule->mpi_name = name_at(&module->mpi.functions, address);
    module_call_before(module, offset + 1, &target, &rule->mpi_callee);
    if (!module->cfi || dwarf_cfi_addrframe(module->cfi, address, &frame) != 0)
        return;
    if (dwarf_frame_cfa(frame, &operations, &count) == 0 && count > 0) {
        rule->has_cfi = true;
        dwarf_frame_info(frame, NULL, NULL, &rule->is_signal_frame);
        rule->frame_address = expression(operations, count);
        if (count == 1 && operations->atom == DW_OP_bregx)
            rule->frame_address = (struct recipe){REGISTER_PLUS_OFFSET, operations->number,
                                                  .offset = (int64_t)operations->number2};
        for (size_t i = 0; i < SAVED_COUNT; i++)
            rule->saved[i] = register_recipe(frame, saved_registers[i]);
    }
    free(frame);
}

const struct rule *rule_at(const struct module *module, uint64_t offset)
{
    static struct rule cache[1 << CACHE_BITS];
    uint64_t hash = (offset + (module->number << 40)) * 0x9e3779b97f4a7c15ULL;
    struct rule *rule = &cache[hash >> (64 - CACHE_BITS)];
    if (rule->module_number != module->number || rule->offset != offset)
        compile(rule, module, offset);
    return rule;
}

struct context {
    const struct capture *capture;
    const struct registers *registers;
    uint64_t frame_address;
};

static enum step load(const struct context *context, uint64_t address, uint64_t *value)
{
    return capture_read(context->capture, address, value) ? STEP_DONE : STEP_BEYOND_COPY;
}

static enum step sum(const struct context *context, uint64_t number, uint64_t add, uint64_t *value)
{
    /* On x86-64 the rule for PLT stubs reads the return address column as the program counter. */
    if (number == RETURN_ADDRESS && RETURN_ADDRESS > STACK_POINTER)
        *value = context->registers->pc + add;
    else if (register_is_known(context->registers, number))
        *value = context->registers->value[number] + add;
    else
        return STEP_UNKNOWN_REGISTER;
    return STEP_DONE;
}

static bool combine(unsigned atom, uint64_t *left, uint64_t right)
{
    switch (atom) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_shl:
        *left <<= right & 63;
        return true;
    case DW_OP_ge:
        *left = (int64_t)*left >= (int64_t)right;
        return true;
    default:
        return false;
    }
}

/* Covers what compilers and linkers write: PLT stubs, signal frames and realigned stacks. */
static enum step operate(const struct context *context, const Dwarf_Op *op, uint64_t *operands,
                         size_t *depth)
{
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
        return sum(context, op->atom - DW_OP_breg0, op->number, &operands[(*depth)++]);
    if (op->atom == DW_OP_bregx)
        return sum(context, op->number, op->number2, &operands[(*depth)++]);
    if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
        operands[(*depth)++] = op->atom - DW_OP_lit0;
    else if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
        operands[(*depth)++] = op->number;
    else if (op->atom == DW_OP_call_frame_cfa)
        operands[(*depth)++] = context->frame_address;
    else if (*depth > 0 && op->atom == DW_OP_deref)
        return load(context, operands[*depth - 1], &operands[*depth - 1]);
    else if (*depth > 0 && op->atom == DW_OP_plus_uconst)
        operands[*depth - 1] += op->number;
    else if ((*depth > 0 && op->atom == DW_OP_drop) ||
             (*depth > 1 && combine(op->atom, &operands[*depth - 2], operands[*depth - 1])))
        --*depth;
    else if (op->atom != DW_OP_stack_value)
        return STEP_FAILED;
    return STEP_DONE;
}

static enum step evaluate(const struct context *context, const struct recipe *recipe,
                          uint64_t *value)
{
    if (recipe->kind == REGISTER_PLUS_OFFSET)
        return sum(context, recipe->number, (uint64_t)recipe->offset, value);
    if (recipe->kind != EXPRESSION)
        return STEP_FAILED;
    uint64_t operands[MAX_OPERANDS] = {0};
    size_t depth = 0;
    for (unsigned i = 0; i < recipe->number; i++) {
        enum step step = depth < MAX_OPERANDS
                             ? operate(context, &recipe->operations[i], operands, &depth)
                             : STEP_FAILED;
        if (step != STEP_DONE)
            return step;
    }
    *value = depth ? operands[depth - 1] : 0;
    return depth ? STEP_DONE : STEP_FAILED;
}

static enum step restore(const struct context *context, const struct recipe *recipe,
                         unsigned number, uint64_t *value)
{
    uint64_t address = 0;
    if (recipe->kind == UNDEFINED)
        return STEP_OUTERMOST;
    if (recipe->kind == AT_FRAME_OFFSET) {
        address = context->frame_address + (uint64_t)recipe->offset;
    } else if (recipe->kind != SAME) {
        enum step step = evaluate(context, recipe, value);
        if (step != STEP_DONE || recipe->kind != EXPRESSION ||
            recipe->operations[recipe->number - 1].atom == DW_OP_stack_value)
            return step;
        address = *value;
    }
    /* An epilogue's rule still points at the slots that it has popped. */
    if (address >= context->registers->value[STACK_POINTER])
        return load(context, address, value);
    *value = context->registers->value[number];
    return register_is_known(context->registers, number) ? STEP_DONE : STEP_UNKNOWN_REGISTER;
}

bool rule_is_outermost(const struct rule *rule)
{
    return rule->has_cfi && rule->saved[SAVED_COUNT - 1].kind == UNDEFINED;
}

enum step rule_apply(const struct rule *rule, const struct capture *capture,
                     struct registers *registers)
{
    struct context context = {capture, registers, 0};
    struct registers caller = {0};
    if (!rule->has_cfi)
        return STEP_FAILED;
    if (rule_is_outermost(rule))
        return STEP_OUTERMOST;
    enum step step = evaluate(&context, &rule->frame_address, &context.frame_address);
    if (step != STEP_DONE)
        return step;
    for (size_t i = 0; i < SAVED_COUNT; i++) {
        uint64_t value;
        step = restore(&context, &rule->saved[i], saved_registers[i], &value);
        if (step == STEP_DONE)
            register_set(&caller, saved_registers[i], value);
    }
    /* The return address comes last, and is the only one that cannot be done without. */
    if (step != STEP_DONE)
        return step;
    register_set(&caller, STACK_POINTER, context.frame_address);
    caller.pc = plain_address(caller.value[RETURN_ADDRESS]);
    *registers = caller;
    return STEP_DONE;
}

/* How to get from a frame to its caller's. libdw works that out once for each instruction, in
 * microseconds; a cached rule is applied in nanoseconds. */
#ifndef MPITRACE_RULE_H
#define MPITRACE_RULE_H

#include "module.h"

struct recipe {
    enum { SAME, UNDEFINED, AT_FRAME_OFFSET, REGISTER_PLUS_OFFSET, EXPRESSION } kind;
    unsigned number; /* a register, or how many operations there are */
    union {
        int64_t offset;
        const Dwarf_Op *operations;
    };
};

struct rule {
    uint64_t module_number, offset;
    bool has_cfi, is_signal_frame;
    const char *mpi_name;   /* of the function around the offset */
    const char *mpi_callee; /* of the call whose last byte is at the offset */
    struct recipe frame_address, saved[SAVED_COUNT];
};

/* Valid until the next call. */
const struct rule *rule_at(const struct module *module, uint64_t offset);

/* Whether the code is a thread's entry point, which has no return address. */
bool rule_is_outermost(const struct rule *rule);

enum step { STEP_DONE, STEP_OUTERMOST, STEP_BEYOND_COPY, STEP_UNKNOWN_REGISTER, STEP_FAILED };

/* Turns `registers` into the caller's. It leaves them alone unless it returns STEP_DONE. */
enum step rule_apply(const struct rule *rule, const struct capture *capture,
                     struct registers *registers);

#endif

/* What each arch_*.S provides. Nothing else depends on the processor. */
#ifndef MPITRACE_ARCH_H
#define MPITRACE_ARCH_H

#define ARCH_STUB_COUNT 16384
#define ARCH_STUB_SIZE 16

#define ARCH_ENTRY_ENTER 0
#define ARCH_ENTRY_LEAVE 8
#define ARCH_FRAME_ENTRY 0
#define ARCH_FRAME_CALLER 8
#define ARCH_FRAME_ARGUMENTS 16
#define ARCH_FRAME_TARGET 24
#define ARCH_FRAME_WORDS 32
#define ARCH_FRAME_SIZE 96

#ifndef __ASSEMBLER__
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

extern const struct {
    uint32_t plt, got, pointer, copy; /* relocation types */
    uint32_t odd_convention; /* bits of st_other that mark a function that we must not touch */
} arch_elf;

/* Machine code to look for. A list of these ends with a length of 0. */
struct arch_code {
    uint8_t length, bytes[15];
};

/* How the code starts that a PLT slot points to until it is bound. */
extern const struct arch_code arch_lazy_stubs[];

/* What arch_call_from can return through. */
extern const struct arch_code arch_return_points[];

/* Calls function(a, b, c) with `return_point` as its return address. That is how dlopen and dlsym
 * tell who called them. */
void *arch_call_from(const void *a, const void *b, const void *c, void *function,
                     const void *return_point);

/* Stub N jumps to the trampoline of cell N, with its context. */
extern const char arch_stubs[];
extern struct arch_stub_cell {
    void (*trampoline)(void);
    void *context;
} arch_stub_cells[ARCH_STUB_COUNT];

/* A trampoline whose context starts with a function pointer. Jumps to that function, with the
 * context as the fourth argument. */
void arch_pass_context(void);

/* One call through arch_trampoline. It lives on the stack of that call. */
struct arch_frame {
    const struct arch_entry *entry;
    void *caller;          /* the return address */
    const void *arguments; /* the first word that the caller may have passed on the stack */
    void *target;          /* set by `enter` */
    size_t words;          /* set by `enter`: how many stack words to copy for the target */
    uint64_t scratch[7];   /* passes from `enter` to `leave` */
};

/* If `enter` returns true, the target is called from a real frame, and then `leave` is. If not, the
 * trampoline jumps to the target and leaves no trace. Both may change any call-clobbered register.
 */
struct arch_entry {
    bool (*enter)(struct arch_frame *frame);
    void (*leave)(struct arch_frame *frame);
};

/* A trampoline for a function of any signature. Its context starts with a struct arch_entry. */
void arch_trampoline(void);

/* Must run before arch_trampoline does. */
void arch_init(void);

#pragma GCC visibility pop

_Static_assert(offsetof(struct arch_entry, enter) == ARCH_ENTRY_ENTER &&
                   offsetof(struct arch_entry, leave) == ARCH_ENTRY_LEAVE &&
                   offsetof(struct arch_frame, entry) == ARCH_FRAME_ENTRY &&
                   offsetof(struct arch_frame, caller) == ARCH_FRAME_CALLER &&
                   offsetof(struct arch_frame, arguments) == ARCH_FRAME_ARGUMENTS &&
                   offsetof(struct arch_frame, target) == ARCH_FRAME_TARGET &&
                   offsetof(struct arch_frame, words) == ARCH_FRAME_WORDS &&
                   sizeof(struct arch_frame) == ARCH_FRAME_SIZE,
               "the assembly code has another layout");
#endif
#endif

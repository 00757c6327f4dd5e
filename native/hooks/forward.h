/* Sizes the block of stack words that arch_trampoline copies. */
#ifndef MPITRACE_FORWARD_H
#define MPITRACE_FORWARD_H

#include "arch.h"

/* Must run before arch_trampoline does. */
void forward_init(void);

/* Sets frame->words to `words`, or to as many as there are before the stack ends. Keeps errno. */
void forward_stack_words(struct arch_frame *frame, size_t words);

#endif

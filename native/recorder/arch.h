/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Selects the one file that knows the processor. It gives C:
 *   ARCH_STACK_WORDS        stack arguments that a call may have, for 16 arguments in all
 *   ARCH_ARGUMENT_WORD(n)   where argument n stays during a call, in words from its struct call
 *   ARCH_CLOCKSOURCE        the kernel's name for the counter
 *   arch_counter()          the counter
 *   arch_stack_arguments()  where they lie, given the stack pointer at entry
 * and the assembler:
 *   STUB index              STUB_SIZE bytes that enter the trampoline with mpitrace_hooks[index]
 *   TRAMPOLINE              the functions that calls.h describes
 */
#ifndef MPITRACE_RECORDER_ARCH_H
#define MPITRACE_RECORDER_ARCH_H

#define MAX_HOOKS 4096
#define HOOK_SIZE 64

#ifdef __x86_64__
#include "x86_64.h"
#elif defined(__aarch64__)
#include "aarch64.h"
#else
#error "The recorder has no trampoline for this processor."
#endif

#endif

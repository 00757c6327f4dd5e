/* SPDX-License-Identifier: Apache-2.0 */
/* Empty functions that mpitrace probes in its own process, to learn what a probe costs here. */
#include <stdint.h>
#include <time.h>

#if defined(__x86_64__)
#define EMULATED "push %rbp; pop %rbp; ret"
#define SINGLE_STEPPED "mov %rdi, %rax; ret"
#else
#define EMULATED "adr x0, .; ret"
#define SINGLE_STEPPED "mov x0, x1; ret"
#endif

#define FUNCTION(name, body)                                                                       \
    __asm__(".pushsection .text; .balign 16; .globl " name "; .type " name ", %function\n" name    \
            ": " body "\n.popsection")

FUNCTION("empty_counted", EMULATED);
FUNCTION("empty_timed", EMULATED);
FUNCTION("empty_single_stepped", SINGLE_STEPPED);

static int64_t now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

__attribute__((visibility("default"))) int64_t time_calls(void (*function)(void), int count)
{
    int64_t start = now_ns();
    for (int call = 0; call < count; call++)
        function();
    return now_ns() - start;
}

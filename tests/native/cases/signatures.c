/* Calls generated functions under callbacks that change every register that they may. */
#include "case.h"

static void clobber(struct mpitrace_hook_call *call)
{
    (void)call;
    counts.entered++;
#ifdef __x86_64__
    __asm__ volatile(".irp n, 0, 1, 2, 3, 4, 5, 6, 7\n"
#if defined __AVX512F__
                     "vpternlogd $0xff, %%zmm\\n, %%zmm\\n, %%zmm\\n\n"
#elif defined __AVX__
                     "vcmptrueps %%ymm\\n, %%ymm\\n, %%ymm\\n\n"
#else
                     "pcmpeqd %%xmm\\n, %%xmm\\n\n"
#endif
                     "fld1\n.endr\n"
                     ".rept 8\nfstp %%st(0)\n.endr\n"
                     ".irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11\nmov $-1, %%\\r\n.endr"
                     :
                     :);
#else
    __asm__ volatile(
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8\nmovi v\\n\\().16b, 255\nmov x\\n, -1\n.endr");
#endif
}

CASE(values_arrive_intact)
{
    void (*call_each)(void) = dlsym(load("./librandom_calls.so", 0), "call_each");
    call_each();
    struct mpitrace_hook_config config = {sizeof config, "random_*", clobber, clobber,
                                          .stack_words = 511};
    add_hook(config);
    config.post_call = NULL;
    add_hook(config);
    call_each();
    printf("%d callbacks\n", counts.entered);
}

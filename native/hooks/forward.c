#include "forward.h"

#include <sys/auxv.h>

#include "probe.h"

enum {
    SMALLEST_PAGE = 4096,
    /* The kernel maps nothing else this close below the top of the main thread's stack. */
    MAIN_STACK_REACH = 8 << 20,
};

static _Atomic uintptr_t main_stack_top;

void forward_init(void)
{
    if (main_stack_top)
        return;
    arch_init();
    main_stack_top = getauxval(AT_RANDOM);
}

void forward_stack_words(struct arch_frame *frame, size_t words)
{
    uintptr_t start = (uintptr_t)frame->arguments, end = start + words * sizeof(uint64_t);
    uintptr_t readable = (start + SMALLEST_PAGE - 1) & -(uintptr_t)SMALLEST_PAGE;
    frame->words = words;
    if (end <= readable || (end <= main_stack_top && main_stack_top - start < MAIN_STACK_REACH))
        return;

    /* A system call for each page. Nothing is remembered, since a fiber's stack can be unmapped at
     * any time. */
    int saved_errno = errno;
    while (readable < end && probe_readable((const void *)readable))
        readable += SMALLEST_PAGE;
    errno = saved_errno;
    if (readable < end)
        frame->words = (readable - start) / sizeof(uint64_t);
}

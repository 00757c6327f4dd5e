/* Unwinders get through the trampoline, wherever in it they start. */
#include "case.h"

#include <execinfo.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>
#include <unwind.h>

static volatile int unwinds;
static int (*volatile hooked_add)(int, int);

static _Unwind_Reason_Code look_for_main(struct _Unwind_Context *frame, void *found)
{
    *(int *)found |= _Unwind_GetRegionStart(frame) == (uintptr_t)main;
    return _URC_NO_REASON;
}

static void expect_to_reach_main(void)
{
    int found = 0;
    _Unwind_Backtrace(look_for_main, &found);
    CHECK(found);
    unwinds++;
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *))
{
    EQUAL(sigaction(number, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO},
                    NULL),
          0);
}

static void unwind_on_signal(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    expect_to_reach_main();
}

/* One hook makes a frame, and the one inside it jumps. The pointer keeps the PLT out of the way. */
static void hook_twice(void)
{
    struct mpitrace_hook_config config = counting("subject_add");
    add_hook(config);
    config.post_call = NULL;
    add_hook(config);
    hooked_add = dlsym(RTLD_DEFAULT, "subject_add");
    expect_to_reach_main();
}

#ifdef __x86_64__
__attribute__((noinline)) static void set_trap_flag(long flag)
{
    __asm__ volatile("pushf; andq $~0x100, (%%rsp); or %0, (%%rsp); popf" : : "r"(flag << 8));
}

static void trap_at_each_instruction(void)
{
    handle(SIGTRAP, unwind_on_signal);
    set_trap_flag(1);
    int sum = hooked_add(2, 3);
    set_trap_flag(0);
    EQUAL(sum, 5);
}
#else
/* A program cannot step itself, so each instruction of the stub and the trampoline gets a
 * breakpoint in turn. */
static uint32_t *breakpoint, displaced;

static void write_code(uint32_t *place, uint32_t instruction)
{
    void *page = (void *)((uintptr_t)place & -getpagesize());
    EQUAL(mprotect(page, 1, PROT_READ | PROT_WRITE | PROT_EXEC), 0);
    *place = instruction;
    __builtin___clear_cache((char *)place, (char *)(place + 1));
}

static void on_breakpoint(int number, siginfo_t *info, void *context)
{
    unwind_on_signal(number, info, context);
    write_code(breakpoint, displaced);
}

static void trap_at(uint32_t *first, int count)
{
    for (breakpoint = first; breakpoint < first + count; breakpoint++) {
        displaced = *breakpoint;
        write_code(breakpoint, 0xd4200000); /* brk 0 */
        EQUAL(hooked_add(2, 3), 5);
        write_code(breakpoint, displaced);
    }
}

static uint32_t *in_trampoline;

static int find_trampoline(int value)
{
    void *frames[3];
    EQUAL(backtrace(frames, 3), 3);
    in_trampoline = frames[2];
    return value;
}

static void trap_at_each_instruction(void)
{
    count_calls("subject_call");
    subject_call(find_trampoline, 0);
    handle(SIGTRAP, on_breakpoint);
    trap_at((uint32_t *)hooked_add, 4);
    trap_at(in_trampoline - 80, 160);
}
#endif

CASE(an_unwind_from_any_instruction_reaches_main)
{
    hook_twice();
    trap_at_each_instruction();
    CHECK(unwinds > 80);
}

CASE(a_sampling_profiler_reaches_main)
{
    hook_twice();
    handle(SIGPROF, unwind_on_signal);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    while (unwinds < 50)
        hooked_add(2, 3);
    signal(SIGPROF, SIG_IGN);
}

static int expect_main_in_backtrace(int value)
{
    void *frames[32];
    Dl_info frame;
    for (int i = backtrace(frames, 32) - 1; i >= 0; i--)
        value += dladdr(frames[i], &frame) && frame.dli_saddr == (void *)main;
    return value;
}

CASE(backtrace_reaches_main)
{
    count_calls("subject_call");
    EQUAL(subject_call(expect_main_in_backtrace, 0), 2);
    EQUAL(counts.left, 1);
}

/* Stops at each instruction of a call, as a profiler's signal might, and unwinds to main. */
#include "stand_in.h"

#include <execinfo.h>
#include <signal.h>

static void *in_main;
static int steps, failures;

static void unwind(int signal)
{
    void *frames[64];
    int count = backtrace(frames, 64), found = 0;
    for (int i = 0; i < count; i++)
        found |= frames[i] == in_main;
    steps++;
    failures += !found;
}

static __attribute__((noinline)) void set_trap_flag(long flag)
{
    __builtin_ia32_writeeflags_u64((__builtin_ia32_readeflags_u64() & ~0x100) | flag);
}

static void nested(void)
{
    MPI_Barrier(0);
}

static __attribute__((noinline)) void calls(long flag)
{
    in_main = __builtin_return_address(0);
    set_trap_flag(flag);
    MPI_Barrier(0);
    MPI_Visit(nested);
    set_trap_flag(0);
}

int main(void)
{
    unwind(0);
    signal(SIGTRAP, unwind);
    calls(0);
    steps = failures = 0;
    calls(0x100);
    printf("%d %d\n", steps, failures);
    return 0;
}

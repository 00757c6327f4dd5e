/* An MPI library whose poll takes as long as it is told to, and which adds that time up. */
#include "../../../native/recorder/arch.h"

uint64_t ticks_in_polls;

/* Returns the ticks, with one more turn for the edges that its own readings miss. */
uint64_t spin(uint64_t ticks)
{
    uint64_t first = arch_counter(), second = arch_counter(), last = second;
    while (last - first < ticks)
        last = arch_counter();
    return last - first + (second - first) % 100;
}

int MPI_Iprobe(int ticks, int result, int comm, int *flag, void *status)
{
    ticks_in_polls += spin(ticks);
    *flag = 0;
    return result;
}

int MPI_Barrier(int comm)
{
    return 0;
}

/* An MPI library whose poll takes as long as it is told to, and which adds that time up. */
#include "../../../native/recorder/arch.h"

uint64_t ticks_in_polls;

/* Returns the ticks between its first and its last reading. */
uint64_t spin(uint64_t ticks)
{
    uint64_t first = arch_counter(), last = first;
    while (last - first < ticks)
        last = arch_counter();
    return last - first;
}

int MPI_Iprobe(int ticks, int result, int comm, int *flag, void *status)
{
    ticks_in_polls += spin(ticks);
    *flag = 0;
    return result;
}

/* The same code under a name that no hook takes. */
extern __typeof__(MPI_Iprobe) bare_poll __attribute__((alias("MPI_Iprobe")));

int MPI_Barrier(int comm)
{
    return 0;
}

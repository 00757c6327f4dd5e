/* Prints the nanoseconds that an empty MPI call, a poll, and two readings of the clock take. */
#include "../../native/recorder/arch.h"
#include "handshake.h"
#include <mpi.h>

enum { BATCHES = 100, CALLS = 20000 };

static void barriers(void)
{
    for (int i = 0; i < CALLS; i++)
        MPI_Barrier(MPI_COMM_WORLD);
}

static MPI_Request pending;

static void tests(void)
{
    int flag;
    for (int i = 0; i < CALLS; i++)
        MPI_Test(&pending, &flag, MPI_STATUS_IGNORE);
}

static void testanys(void)
{
    int index, flag;
    for (int i = 0; i < CALLS; i++)
        MPI_Testany(1, &pending, &index, &flag, MPI_STATUS_IGNORE);
}

static void probes(void)
{
    int flag;
    for (int i = 0; i < CALLS; i++)
        MPI_Iprobe(0, 1, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
}

static void clock_pairs(void)
{
    static volatile uint64_t total;
    for (int i = 0; i < CALLS; i++) {
        uint64_t before = arch_counter();
        total += arch_counter() - before;
    }
}

/* The fastest batch is the one that the rest of the machine disturbed least. */
static double fastest_ns(void (*batch)(void))
{
    double fastest = 1e9;
    for (int i = 0; i < BATCHES; i++) {
        double started = now();
        batch();
        double seconds = now() - started;
        if (seconds < fastest)
            fastest = seconds;
    }
    return fastest * 1e9 / CALLS;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    printf("figure call_ns %f\n", fastest_ns(barriers));
    printf("figure clock_ns %f\n", fastest_ns(clock_pairs));
    MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, &pending);
    printf("figure Test %f\n", fastest_ns(tests));
    printf("figure Testany %f\n", fastest_ns(testanys));
    printf("figure Iprobe %f\n", fastest_ns(probes));
    MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    MPI_Wait(&pending, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}

/* Preloaded, it times the common calls of any program, as a yardstick for the sampler. It pauses
 * after MPI_Init and before MPI_Finalize. It needs no mpi.h: every argument fits a register. */
#include "handshake.h"

#include <x86intrin.h>

/* Without the fence, a short call is charged for the cache misses of the work before it. */
static inline unsigned long long ticks_now(void)
{
    _mm_lfence();
    return __rdtsc();
}

/* What an interval with nothing in it measures. */
static unsigned long long own_cost;

#define CALLS(X)                                                                                   \
    X(Allreduce)                                                                                   \
    X(Alltoall)                                                                                    \
    X(Barrier)                                                                                     \
    X(Bcast)                                                                                       \
    X(Iprobe)                                                                                      \
    X(Irecv)                                                                                       \
    X(Isend) X(Recv) X(Reduce) X(Send) X(Sendrecv) X(Test) X(Testany) X(Wait) X(Waitall) X(Waitany)
#define PARAMETERS                                                                                 \
    long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l

#define TIMED(name)                                                                                \
    static long long ticks_##name;                                                                 \
    int PMPI_##name(PARAMETERS);                                                                   \
    int MPI_##name(PARAMETERS)                                                                     \
    {                                                                                              \
        unsigned long long entered = ticks_now();                                                  \
        int result = PMPI_##name(a, b, c, d, e, f, g, h, i, j, k, l);                              \
        ticks_##name += ticks_now() - entered - own_cost;                                          \
        return result;                                                                             \
    }
CALLS(TIMED)

int PMPI_Init(int *, char ***);
int PMPI_Finalize(void);

static unsigned long long started;

int MPI_Init(int *argc, char ***argv)
{
    int result = PMPI_Init(argc, argv);
    own_cost = -1;
    for (int attempt = 0; attempt < 100; attempt++) {
        unsigned long long before = ticks_now();
        for (int reading = 0; reading < 99; reading++)
            ticks_now();
        unsigned long long cost = (ticks_now() - before) / 100;
        own_cost = cost < own_cost ? cost : own_cost;
    }
    pause_at("ready");
    started = ticks_now();
    return result;
}

int MPI_Finalize(void)
{
    double ticks = (double)(ticks_now() - started);
#define TELL(name) tell("MPI_" #name, (double)ticks_##name / ticks);
    CALLS(TELL)
    pause_at("done");
    return PMPI_Finalize();
}

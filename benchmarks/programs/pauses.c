/* Spins, and tells the longest time for which it neither ran nor waited for a CPU. */
#include "handshake.h"

#include <fcntl.h>
#include <mpi.h>
#include <sched.h>

static double queued_seconds(int schedstat)
{
    char text[128] = "";
    double ran, queued;
    if (pread(schedstat, text, sizeof text - 1, 0) <= 0 ||
        sscanf(text, "%lf %lf", &ran, &queued) != 2)
        abort();
    return queued * 1e-9;
}

static double paused_seconds(int schedstat)
{
    for (;;) {
        struct timespec ran;
        double queued = queued_seconds(schedstat), wall = now();
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &ran);
        /* Otherwise it lost its CPU between the readings. */
        if (queued == queued_seconds(schedstat))
            return wall - queued - (double)ran.tv_sec - 1e-9 * (double)ran.tv_nsec;
    }
}

/* Goes on until the file that the argument names exists. */
int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int schedstat = open("/proc/thread-self/schedstat", O_RDONLY);
    pause_at("ready");
    double longest = 0;
    for (double before = paused_seconds(schedstat); access(argv[1], F_OK) != 0; sched_yield()) {
        double after = paused_seconds(schedstat);
        longest = after - before > longest ? after - before : longest;
        before = after;
    }
    tell("longest", longest);
    return MPI_Finalize();
}

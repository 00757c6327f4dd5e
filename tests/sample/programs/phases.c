/* Rank 0 works or sleeps; the others wait for it. Runs until SIGUSR1 reaches rank 0,
 * then each rank tells the share of its time that it spent in MPI. */
#include "handshake.h"

#include <mpi.h>
#include <signal.h>
#include <string.h>

static volatile sig_atomic_t finished;

static void finish(int number)
{
    finished = number;
}

__attribute__((noinline)) void compute(double seconds)
{
    for (double end = now() + seconds; now() < end;)
        for (volatile int i = 0; i < 1000; i++)
            ;
}

__attribute__((noinline)) void doze(void)
{
    usleep(7000);
}

int main(int argc, char **argv)
{
    int rank;
    signal(SIGUSR1, finish);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pause_at("ready");
    double started = now(), in_mpi = 0;
    for (int stop = 0; !stop;) {
        if (rank == 0 && !strcmp(argv[1], "sleep"))
            doze();
        else
            compute(rank == 0 ? 0.007 : 0.002);
        int mine = finished;
        double entered = now();
        MPI_Allreduce(&mine, &stop, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD); /* the site */
        in_mpi += now() - entered;
    }
    tell("share", in_mpi / (now() - started));
    pause_at("done");
    MPI_Finalize();
    return 0;
}

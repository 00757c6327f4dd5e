/*
 * Each of four ranks stands still in its own way, and so does a second thread of rank 1.
 * The lines that a stack must show are marked.
 */
#include "handshake.h"

#include <mpi.h>
#include <pthread.h>

#define APART __attribute__((noinline))

static volatile double sink;

static APART void global_sum(void)
{
    double one = 1, sum;
    MPI_Allreduce(&one, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); /* SUM */
    sink = sum;
}

/* Its caller lies a megabyte up the stack. */
static APART void chemistry(int length)
{
    volatile double species[length];
    species[0] = 1;
    global_sum(); /* CHEMISTRY */
    sink = species[0];
}

static APART void *write_log(void *unused)
{
    pause(); /* LOG */
    return unused;
}

static APART void load_input(void)
{
    int ends[2];
    char byte;
    pthread_t logger;
    if (pipe(ends) == 0 && pthread_create(&logger, NULL, write_log, NULL) == 0)
        sink = read(ends[0], &byte, 1); /* LOAD */
}

static APART void relax(void)
{
    for (volatile long sweep = 0; sweep >= 0; sweep++) /* RELAX */
        continue;
}

static APART void await_halo(void)
{
    int halo, done = 0;
    MPI_Request request;
    MPI_Irecv(&halo, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
    while (!MPI_Test(&request, &done, MPI_STATUS_IGNORE) && !done && !usleep(1000)) /* HALO */
        continue;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    global_sum();
    pause_at("ready");
    if (rank == 0)
        chemistry(argc << 17);
    if (rank == 1)
        load_input();
    if (rank == 2)
        relax();
    if (rank == 3)
        await_halo();
    MPI_Finalize();
}

/* An error handler leaves MPI_Send by longjmp, more often than calls can nest. The barriers that
 * follow come from a deeper frame, where they look as if they were inside the send. */
#include "handshake.h"
#include <mpi.h>
#include <setjmp.h>

static jmp_buf recovery;

static void on_error(MPI_Comm *comm, int *error, ...)
{
    longjmp(recovery, 1);
}

static __attribute__((noinline)) void barriers(void)
{
    volatile char padding[4096] = {0};
    for (int i = 0; i < 100; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    (void)padding[0];
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    pause_at("ready");
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(on_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    double start = now();
    for (volatile int i = 0; i < 7; i++)
        if (setjmp(recovery) == 0)
            return MPI_Send(&argc, 1, MPI_INT, 9999, 0, MPI_COMM_WORLD) + 1;
    barriers();
    tell("wall", now() - start);
    usleep(300000);
    pause_at("done");
    return MPI_Finalize();
}

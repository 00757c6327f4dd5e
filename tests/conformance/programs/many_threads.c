/* 10,007 threads, one after another, make one call each. */
#include "handshake.h"
#include <mpi.h>
#include <pthread.h>

static void *work(void *unused)
{
    MPI_Barrier(MPI_COMM_SELF);
    return NULL;
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
    pause_at("ready");
    for (int i = 0; i < 10007; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, work, NULL) != 0)
            return 1;
        pthread_join(thread, NULL);
    }
    pause_at("done");
    return MPI_Finalize();
}

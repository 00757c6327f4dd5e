/* Hangs that the odd rank out does not explain. The argument names one. */
#include "handshake.h"

#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <string.h>
#include <sys/file.h>

static int rank, size, value;

static void receive(int source, int tag)
{
    MPI_Recv(&(int){0}, 1, MPI_INT, source, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void *listen_for_stop(void *unused)
{
    receive((rank + 1) % size, 99);
    return unused;
}

static void read_beside_listeners(void)
{
    pthread_t listener;
    int ends[2];
    pthread_create(&listener, NULL, listen_for_stop, NULL);
    if (rank == 1 && (pipe(ends) || read(ends[0], &value, 1) >= 0))
        abort();
}

static void keep_file_lock(void)
{
    int log = open("log", O_WRONLY | O_CREAT, 0600);
    if (rank == 2)
        flock(log, LOCK_EX);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        flock(log, LOCK_EX);
}

static void free_window_early(void)
{
    int *base;
    MPI_Win window;
    MPI_Win_allocate(sizeof *base, sizeof *base, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    if (rank != 1)
        MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    const char *how = argv[1];
    MPI_File file;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &value);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    pause_at("ready");
    if (!strcmp(how, "listeners"))
        read_beside_listeners();
    else if (!strcmp(how, "file_lock"))
        keep_file_lock();
    else if (!strcmp(how, "window"))
        free_window_early();
    else if (!strcmp(how, "file") && rank != 1)
        MPI_File_open(MPI_COMM_WORLD, "field", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL,
                      &file);
    else if (!strcmp(how, "latecomer") && rank == size - 1)
        receive(0, 5);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}

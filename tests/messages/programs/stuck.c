/* Three ranks, each of which waits for the next for ever. The argument says how. */
#include "handshake.h"

#include <mpi.h>
#include <string.h>

/* No rank's requests can all be listed. */
static void wait_for_more_than_is_listed(int rank)
{
#if MPI_VERSION >= 4
    static int in[70], out;
    MPI_Request requests[70];
    int count = rank ? 2 : 70, index;
    for (int i = 0; i < (rank ? 1 : count); i++)
        MPI_Irecv(&in[i], 1, MPI_INT, (rank + 1) % 3, i, MPI_COMM_WORLD, &requests[i]);
    if (rank == 1)
        MPI_Isendrecv(&out, 1, MPI_INT, 2, 98, &in[1], 1, MPI_INT, 0, 98, MPI_COMM_WORLD,
                      &requests[1]);
    if (rank == 2)
        MPI_Iallreduce(&out, &in[1], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[1]);
    do
        MPI_Waitany(count, requests, &index, MPI_STATUS_IGNORE);
    while (index != MPI_UNDEFINED);
#endif
}

int main(int argc, char **argv)
{
    int rank, in[3], out = 0;
    MPI_Comm backwards;
    MPI_Request requests[4];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    /* It has never been used by the time that a call on it blocks. */
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &backwards);
    int next = 2 - (rank + 1) % 3;
    /* Leaves a finished request behind, whose handle the barrier's may take. */
    MPI_Irecv(in, 1, MPI_INT, rank, 99, MPI_COMM_WORLD, requests);
    MPI_Send(&out, 1, MPI_INT, rank, 99, MPI_COMM_WORLD);
    for (int is_done = 0; !is_done;)
        MPI_Test(requests, &is_done, MPI_STATUS_IGNORE);
    pause_at("ready");

    if (strcmp(argv[1], "more") == 0)
        wait_for_more_than_is_listed(rank);
    if (strcmp(argv[1], "blocking") == 0 && rank == 0)
        MPI_Ssend(&out, 1, MPI_INT, next, 5, backwards);
    else if (strcmp(argv[1], "blocking") == 0)
        MPI_Recv(in, 1, MPI_INT, next, rank == 1 ? MPI_ANY_TAG : 7, backwards, MPI_STATUS_IGNORE);
    MPI_Ibarrier(MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(&in[0], 1, MPI_INT, MPI_PROC_NULL, 1, backwards, &requests[1]);
    MPI_Irecv(&in[1], 1, MPI_INT, MPI_ANY_SOURCE, 2, backwards, &requests[2]);
    MPI_Recv_init(&in[2], 1, MPI_INT, next, 10 + rank, backwards, &requests[3]);
    MPI_Start(&requests[3]);
    MPI_Waitall(4, requests, (MPI_Status[4]){0});
    return 1;
}

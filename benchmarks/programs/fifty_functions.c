/* Calls 50 MPI functions each second and sleeps in between, so that 128 ranks fit on two cores.
 * No call waits for another rank. */
#include "handshake.h"
#include <mpi.h>

#define SELF MPI_COMM_SELF
#define NOBODY MPI_PROC_NULL, 0, SELF
#define FROM &in, 1, MPI_INT
#define TO &out, 1, MPI_INT
#define FROM_EACH &in, &one, &zero, MPI_INT
#define TO_EACH &out, &one, &zero, MPI_INT
#define SUM &in, &out, 1, MPI_INT, MPI_SUM

/* Two functions: a collective and its nonblocking form. */
#define BOTH(blocking, nonblocking, ...)                                                           \
    MPI_##blocking(__VA_ARGS__, SELF);                                                             \
    MPI_##nonblocking(__VA_ARGS__, SELF, &request);                                                \
    MPI_Wait(&request, MPI_STATUS_IGNORE)

static int in, out, zero, one = 1;
static MPI_Request request;

static void collectives(void)
{
    MPI_Barrier(SELF);
    BOTH(Bcast, Ibcast, FROM, 0);
    BOTH(Gather, Igather, FROM, TO, 0);
    BOTH(Gatherv, Igatherv, FROM, TO_EACH, 0);
    BOTH(Scatter, Iscatter, FROM, TO, 0);
    BOTH(Scatterv, Iscatterv, FROM_EACH, TO, 0);
    BOTH(Allgather, Iallgather, FROM, TO);
    BOTH(Allgatherv, Iallgatherv, FROM, TO_EACH);
    BOTH(Alltoall, Ialltoall, FROM, TO);
    BOTH(Alltoallv, Ialltoallv, FROM_EACH, TO_EACH);
    BOTH(Reduce, Ireduce, SUM, 0);
    BOTH(Allreduce, Iallreduce, SUM);
    BOTH(Reduce_scatter_block, Ireduce_scatter_block, SUM);
    BOTH(Scan, Iscan, SUM);
    BOTH(Exscan, Iexscan, SUM);
}

static void messages(void)
{
    int flag, index;
    MPI_Send(FROM, NOBODY);
    MPI_Ssend(FROM, NOBODY);
    MPI_Rsend(FROM, NOBODY);
    MPI_Bsend(FROM, NOBODY);
    MPI_Recv(TO, NOBODY, MPI_STATUS_IGNORE);
    MPI_Sendrecv(FROM, MPI_PROC_NULL, 0, TO, NOBODY, MPI_STATUS_IGNORE);
    MPI_Probe(NOBODY, MPI_STATUS_IGNORE);
    MPI_Iprobe(NOBODY, &flag, MPI_STATUS_IGNORE);
    MPI_Isend(FROM, NOBODY, &request);
    MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    MPI_Issend(FROM, NOBODY, &request);
    MPI_Waitany(1, &request, &index, MPI_STATUS_IGNORE);
    MPI_Irsend(FROM, NOBODY, &request);
    MPI_Waitsome(1, &request, &flag, &index, MPI_STATUSES_IGNORE);
    MPI_Irecv(TO, NOBODY, &request);
    MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
    MPI_Testall(1, &request, &flag, MPI_STATUSES_IGNORE);
    MPI_Testany(1, &request, &index, &flag, MPI_STATUS_IGNORE);
    MPI_Testsome(1, &request, &flag, &index, MPI_STATUSES_IGNORE);
    MPI_Sendrecv_replace(TO, MPI_PROC_NULL, 0, NOBODY, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    pause_at("ready");
    for (;;) {
        collectives();
        messages();
        sleep(1);
    }
}

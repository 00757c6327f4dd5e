/* Prints the nanoseconds a call that one rank takes to pass small messages to itself.
 * With an argument, it measures more kinds of call. */
#include "handshake.h"
#include <mpi.h>

enum { BATCHES = 400, ROUNDS = 500 };

static MPI_Comm communicator;
static MPI_Datatype type;
static double out[8], in[8];

static int nonblocking(void)
{
    MPI_Request requests[2];
    MPI_Irecv(in, 2, type, 0, 0, communicator, &requests[0]);
    MPI_Isend(out, 2, type, 0, 0, communicator, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    return 3;
}

static int blocking(void)
{
    MPI_Send(out, 2, type, 0, 0, communicator);
    MPI_Recv(in, 2, type, 0, 0, communicator, MPI_STATUS_IGNORE);
    return 2;
}

static int reduction(void)
{
    MPI_Allreduce(out, in, 2, MPI_DOUBLE, MPI_SUM, communicator);
    return 1;
}

static int barrier(void)
{
    MPI_Barrier(communicator);
    return 1;
}

static int rising_tags(void)
{
    static int step;
    step = (step + 1) % 30000;
    MPI_Send(out, 2, type, 0, step, communicator);
    MPI_Recv(in, 2, type, 0, step, communicator, MPI_STATUS_IGNORE);
    return 2;
}

static int exchange(void)
{
    MPI_Sendrecv(out, 2, type, 0, 0, in, 2, type, 0, 0, communicator, MPI_STATUS_IGNORE);
    return 1;
}

static MPI_Request kept[2];

static int persistent(void)
{
    MPI_Startall(2, kept);
    MPI_Waitall(2, kept, MPI_STATUSES_IGNORE);
    return 2;
}

static int polls(void)
{
    int flag;
    MPI_Test(kept, &flag, MPI_STATUS_IGNORE);
    MPI_Iprobe(0, 1, communicator, &flag, MPI_STATUS_IGNORE);
    return 2;
}

/* The fastest batch is the one that the rest of the machine disturbed least. */
static void measure(const char *name, int (*round)(void))
{
    double fastest = 1e9;
    for (int batch = 0; batch < BATCHES; batch++) {
        int calls = 0;
        double started = now();
        for (int i = 0; i < ROUNDS; i++)
            calls += round();
        double ns = (now() - started) * 1e9 / calls;
        fastest = ns < fastest ? ns : fastest;
    }
    printf("figure %s %f\n", name, fastest);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    communicator = MPI_COMM_WORLD;
    type = MPI_DOUBLE;
    measure("Send+Recv", blocking);
    measure("Irecv+Isend+Waitall", nonblocking);
    measure("Allreduce", reduction);
    if (argc > 1) {
        measure("Barrier", barrier);
        measure("Send+Recv,rising-tags", rising_tags);
        measure("Sendrecv", exchange);
        MPI_Recv_init(in, 2, type, 0, 0, communicator, &kept[0]);
        MPI_Send_init(out, 2, type, 0, 0, communicator, &kept[1]);
        measure("Startall+Waitall", persistent);
        MPI_Start(&kept[0]);
        measure("Test+Iprobe", polls);
        MPI_Start(&kept[1]);
        MPI_Waitall(2, kept, MPI_STATUSES_IGNORE);
    }
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &communicator);
    MPI_Type_contiguous(2, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    measure("Send+Recv,split,derived", blocking);
    return MPI_Finalize();
}

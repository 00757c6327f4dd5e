/* Known traffic on four ranks. The argument chooses the pattern. */
#include "handshake.h"

#include <mpi.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

static int rank, next, previous;
static double out[4096], in[4096];

static void ring(void)
{
    for (int round = 0; round < 13; round++) {
        MPI_Request request;
        MPI_Irecv(in, 4096, MPI_DOUBLE, MPI_ANY_SOURCE, 1, WORLD, &request);
        MPI_Send(out, 100 + rank, MPI_DOUBLE, next, 1, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    for (int round = 0; round < 7; round++)
        MPI_Sendrecv(out, 3, MPI_INT, previous, 2, in, 99, MPI_INT, next, 2, WORLD,
                     MPI_STATUS_IGNORE);
    MPI_Ssend(out, 5, MPI_INT, MPI_PROC_NULL, 3, WORLD);
}

/* Rank 0 of a half is the higher world rank, and the second split takes the first one's handle. */
static void halo(void)
{
    for (int split = 0; split < 2; split++) {
        MPI_Comm half;
        int own;
        MPI_Comm_split(WORLD, split ? rank / 2 : rank % 2, -rank, &half);
        MPI_Comm_rank(half, &own);
        for (int round = 0; round < 11; round++) {
            MPI_Request requests[2];
            MPI_Irecv(in, 64, MPI_FLOAT, 1 - own, 0, half, &requests[0]);
            MPI_Isend(out, split ? 17 : 19, MPI_FLOAT, 1 - own, 0, half, &requests[1]);
            MPI_Waitall(2, requests, (MPI_Status[2]){0});
        }
        MPI_Comm_free(&half);
    }
}

/* Each type is freed before the next is made, so that they share a handle. */
static void derived(void)
{
    MPI_Datatype type;
    MPI_Type_vector(5, 3, 10, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv(out, 2, type, next, 0, in, 2, type, previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&type);
    MPI_Type_create_struct(2, (int[]){1, 2}, (MPI_Aint[]){0, 16},
                           (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE}, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv_replace(out, 7, type, next, 0, previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&type);
}

/* Tells the bytes that the library itself gives for what it sends. */
static void predefined(void)
{
    const MPI_Datatype types[] = {
        MPI_CHAR,
        MPI_SIGNED_CHAR,
        MPI_UNSIGNED_CHAR,
        MPI_BYTE,
        MPI_WCHAR,
        MPI_SHORT,
        MPI_UNSIGNED_SHORT,
        MPI_INT,
        MPI_UNSIGNED,
        MPI_LONG,
        MPI_UNSIGNED_LONG,
        MPI_LONG_LONG,
        MPI_UNSIGNED_LONG_LONG,
        MPI_FLOAT,
        MPI_DOUBLE,
        MPI_LONG_DOUBLE,
        MPI_PACKED,
        MPI_C_BOOL,
        MPI_INT8_T,
        MPI_INT16_T,
        MPI_INT32_T,
        MPI_INT64_T,
        MPI_UINT8_T,
        MPI_UINT16_T,
        MPI_UINT32_T,
        MPI_UINT64_T,
        MPI_AINT,
        MPI_OFFSET,
        MPI_COUNT,
        MPI_C_FLOAT_COMPLEX,
        MPI_C_DOUBLE_COMPLEX,
        MPI_C_LONG_DOUBLE_COMPLEX,
        MPI_CXX_BOOL,
        MPI_CXX_FLOAT_COMPLEX,
        MPI_CXX_DOUBLE_COMPLEX,
        MPI_CXX_LONG_DOUBLE_COMPLEX,
        MPI_FLOAT_INT,
        MPI_DOUBLE_INT,
        MPI_LONG_INT,
        MPI_2INT,
        MPI_SHORT_INT,
        MPI_LONG_DOUBLE_INT,
#ifdef WITH_FORTRAN_TYPES
        MPI_INTEGER,
        MPI_REAL,
        MPI_DOUBLE_PRECISION,
        MPI_COMPLEX,
        MPI_DOUBLE_COMPLEX,
        MPI_LOGICAL,
        MPI_CHARACTER,
        MPI_2REAL,
        MPI_2DOUBLE_PRECISION,
        MPI_2INTEGER,
        MPI_INTEGER1,
        MPI_INTEGER2,
        MPI_INTEGER4,
        MPI_INTEGER8,
        MPI_REAL4,
        MPI_REAL8,
        MPI_COMPLEX8,
        MPI_COMPLEX16,
#endif
    };
    int bytes = 0;
    for (int i = 0; i < (int)(sizeof types / sizeof *types); i++) {
        int size;
        if (types[i] == MPI_DATATYPE_NULL)
            continue;
        MPI_Type_size(types[i], &size);
        MPI_Sendrecv(out, i + 1, types[i], next, 0, in, i + 1, types[i], previous, 0, WORLD,
                     MPI_STATUS_IGNORE);
        bytes += (i + 1) * size;
    }
    tell("bytes", bytes);
}

static void collectives(void)
{
    int growing[] = {1, 2, 3, 4}, own[4], places[] = {0, 10, 20, 30},
        byte_places[] = {0, 80, 160, 240};
    MPI_Datatype mixed[] = {MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE}, own_type[4];
    for (int i = 0; i < 4; i++)
        own[i] = rank + 1, own_type[i] = mixed[rank];
    MPI_Request request;
    MPI_Bcast(out, 5, MPI_INT, 1, WORLD);
    MPI_Reduce(out, in, 3, MPI_DOUBLE, MPI_SUM, 2, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, in, 7, MPI_INT, MPI_MAX, WORLD);
    MPI_Scan(out, in, 2, MPI_INT, MPI_MAX, WORLD);
    /* What a call ignores is nonsense here. */
    MPI_Allgather(MPI_IN_PLACE, 999, MPI_DATATYPE_NULL, in, 3, MPI_SHORT, WORLD);
    MPI_Allgatherv(MPI_IN_PLACE, 999, MPI_DATATYPE_NULL, in, growing, places, MPI_INT, WORLD);
    if (rank == 0) {
        MPI_Gatherv(MPI_IN_PLACE, 999, MPI_DATATYPE_NULL, in, growing, places, MPI_DOUBLE, 0,
                    WORLD);
        MPI_Scatterv(out, growing, places, MPI_INT, in, 1, MPI_INT, 0, WORLD);
        MPI_Scatter(out, 2, MPI_INT, in, 2, MPI_INT, 0, WORLD);
    } else {
        MPI_Gatherv(out, rank + 1, MPI_DOUBLE, NULL, NULL, NULL, MPI_DATATYPE_NULL, 0, WORLD);
        MPI_Scatterv(NULL, NULL, NULL, MPI_DATATYPE_NULL, in, rank + 1, MPI_INT, 0, WORLD);
        MPI_Scatter(NULL, 999, MPI_DATATYPE_NULL, in, 2, MPI_INT, 0, WORLD);
    }
    MPI_Ialltoall(out, 3, MPI_INT, in, 3, MPI_INT, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Alltoallv(out, growing, places, MPI_DOUBLE, in, own, places, MPI_DOUBLE, WORLD);
    MPI_Alltoallw(out, growing, byte_places, mixed, in, own, byte_places, own_type, WORLD);
    MPI_Reduce_scatter(out, in, growing, MPI_INT, MPI_MAX, WORLD);
    MPI_Reduce_scatter_block(out, in, 5, MPI_INT, MPI_MAX, WORLD);

    MPI_Comm line;
    MPI_Cart_create(WORLD, 1, (int[]){4}, (int[]){0}, 0, &line);
    MPI_Neighbor_alltoall(out, 3, MPI_DOUBLE, in, 3, MPI_DOUBLE, line);
    MPI_Comm_free(&line);
}

static void persistent(void)
{
    MPI_Request requests[3];
    MPI_Recv_init(in, 99, MPI_INT, previous, 0, WORLD, &requests[0]);
    MPI_Send_init(out, 23, MPI_INT, next, 0, WORLD, &requests[1]);
    MPI_Send_init(out, 29, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[2]);
    for (int round = 0; round < 5; round++) {
        MPI_Startall(3, requests);
        MPI_Waitall(3, requests, (MPI_Status[3]){0});
    }
    MPI_Request_free(&requests[1]);
    MPI_Send_init(out, 2, MPI_CHAR, next, 0, WORLD, &requests[1]);
    MPI_Start(&requests[1]);
    MPI_Recv(in, 2, MPI_CHAR, previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    for (int i = 0; i < 3; i++)
        MPI_Request_free(&requests[i]);
}

/* The window's ranks are the world's, backwards. */
static void one_sided(void)
{
    MPI_Comm backwards;
    MPI_Win window;
    void *base;
    int target = 3 - next;
    MPI_Comm_split(WORLD, 0, -rank, &backwards);
    MPI_Win_allocate(4096, 8, MPI_INFO_NULL, backwards, &base, &window);
    MPI_Win_fence(0, window);
    MPI_Put(out, 3, MPI_DOUBLE, target, 0, 3, MPI_DOUBLE, window);
    MPI_Get(in, 5, MPI_DOUBLE, target, 10, 5, MPI_DOUBLE, window);
    MPI_Accumulate(out, 7, MPI_INT, target, 20, 7, MPI_INT, MPI_SUM, window);
    MPI_Get_accumulate(out, 2, MPI_INT, in + 10, 2, MPI_INT, target, 30, 2, MPI_INT, MPI_SUM,
                       window);
    MPI_Fetch_and_op(out, in + 20, MPI_LONG, target, 40, MPI_NO_OP, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    MPI_Comm_free(&backwards);
}

static void files(void)
{
    MPI_File file;
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, 800 * rank, out, 100, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 800 * rank, in, 31, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

/* Rank 0 on one side, the rest on the other. */
static void two_sides(void)
{
    MPI_Comm side, both;
    MPI_Comm_split(WORLD, rank > 0, rank, &side);
    MPI_Intercomm_create(side, 0, WORLD, rank == 0, 0, &both);
    MPI_Bcast(out, 3, MPI_INT, rank == 0 ? 1 : rank == 2 ? MPI_ROOT : MPI_PROC_NULL, both);
    MPI_Reduce(out, in, 5, MPI_INT, MPI_MAX, rank == 0 ? MPI_ROOT : 0, both);
    MPI_Alltoall(out, 2, MPI_INT, in, 2, MPI_INT, both);
    if (rank == 0)
        MPI_Ssend(out, 11, MPI_CHAR, 2, 0, both);
    if (rank == 3)
        MPI_Recv(in, 11, MPI_CHAR, 0, 0, both, MPI_STATUS_IGNORE);
    MPI_Comm_free(&both);
    MPI_Comm_free(&side);
}

/* Only the communicator's errors return: a query of ours about these handles would be fatal. */
static void mistakes(void)
{
    MPI_Comm lenient;
    int kinds[2];
    MPI_Comm_dup(WORLD, &lenient);
    MPI_Comm_set_errhandler(lenient, MPI_ERRORS_RETURN);
    MPI_Error_class(MPI_Send(out, 1, MPI_DATATYPE_NULL, next, 0, lenient), &kinds[0]);
    MPI_Error_class(MPI_Send(out, 1, MPI_INT, 77, 0, lenient), &kinds[1]);
    MPI_Send(out, 1, MPI_INT, MPI_PROC_NULL, 0, lenient);
    tell("as_expected", kinds[0] == MPI_ERR_TYPE && kinds[1] == MPI_ERR_RANK);
    MPI_Comm_free(&lenient);
}

static void large_counts(void)
{
#if MPI_VERSION >= 4
    MPI_Count growing[] = {1, 2, 3, 4}, own[] = {rank + 1, rank + 1, rank + 1, rank + 1};
    MPI_Aint places[] = {0, 10, 20, 30};
    MPI_Request requests[2];
    MPI_Sendrecv_c(out, 37, MPI_SHORT, next, 0, in, 37, MPI_SHORT, previous, 0, WORLD,
                   MPI_STATUS_IGNORE);
    MPI_Alltoallv_c(out, growing, places, MPI_INT, in, own, places, MPI_INT, WORLD);
    MPI_Allreduce_init(out, in, 3, MPI_DOUBLE, MPI_SUM, WORLD, MPI_INFO_NULL, requests);
    for (int round = 0; round < 2; round++) {
        MPI_Start(requests);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(requests);
#endif
}

int main(int argc, char **argv)
{
#define PATTERN(name)                                                                              \
    {                                                                                              \
#name, name                                                                                \
    }
    const struct {
        const char *name;
        void (*run)(void);
    } patterns[] = {PATTERN(ring),       PATTERN(halo),        PATTERN(derived),
                    PATTERN(predefined), PATTERN(collectives), PATTERN(persistent),
                    PATTERN(one_sided),  PATTERN(files),       PATTERN(two_sides),
                    PATTERN(mistakes),   PATTERN(large_counts)};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    next = (rank + 1) % 4;
    previous = (rank + 3) % 4;
    pause_at("ready");
    for (int word = 1; word < argc; word++)
        for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
            if (strcmp(argv[word], patterns[i].name) == 0)
                patterns[i].run();
    pause_at("done");
    MPI_Finalize();
}

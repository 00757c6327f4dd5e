/* Correct programs on two ranks that are out of the ordinary. The arguments name them. */
#include <mpi.h>
#include <pthread.h>
#include <string.h>

static int rank, out[64], in[64];

static void swap(int count, int peer, MPI_Comm communicator)
{
    int received[64];
    MPI_Sendrecv(out, count, MPI_INT, peer, 0, received, count, MPI_INT, peer, 0, communicator,
                 MPI_STATUS_IGNORE);
}

/* A line of two, whose ends have MPI_PROC_NULL for a neighbour, and other ways to have none. */
static void graphs(void)
{
    int sides[] = {rank ? 0 : MPI_PROC_NULL, rank ? MPI_PROC_NULL : 1}, places[] = {0, 10};
    int counts[] = {5, 7}, other_counts[] = {7, 5}, first = 0, degree = 2;
#ifdef OPEN_MPI
    first = !rank, degree = 1; /* it crashes on such a neighbour, also untraced */
#endif
    MPI_Comm graph;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, degree, sides + first, MPI_UNWEIGHTED, degree,
                                   sides + first, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
    MPI_Neighbor_alltoall(out, 3, MPI_INT, in, 3, MPI_INT, graph);
    MPI_Neighbor_alltoallv(out, counts + first, places, MPI_INT, in, other_counts + first, places,
                           MPI_INT, graph);
    MPI_Comm_free(&graph);

    MPI_Graph_create(MPI_COMM_WORLD, 2, (int[]){1, 2}, (int[]){1, 0}, 0, &graph);
    MPI_Neighbor_alltoall(out, 11, MPI_INT, in, 11, MPI_INT, graph);
    MPI_Comm_free(&graph);

    MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){1}, (int[]){0}, 0, &graph);
    if (graph != MPI_COMM_NULL) {
        MPI_Neighbor_alltoall(out, 13, MPI_INT, in, 13, MPI_INT, graph);
        MPI_Comm_free(&graph);
    }
}

static int at_finalize(MPI_Comm self, int key, void *value, void *state)
{
    swap(2, 0, MPI_COMM_SELF);
    return MPI_SUCCESS;
}

static void finalizing(void)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, at_finalize, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

/* More persistent requests than are remembered. */
static void hoarding(void)
{
    static MPI_Request requests[70001];
    for (int i = 0; i < 70001; i++)
        MPI_Send_init(out, 1, MPI_INT, rank, 0, MPI_COMM_WORLD, &requests[i]);
    for (int i = 0; i < 70001; i++) {
        MPI_Start(&requests[i]);
        MPI_Recv(in, 1, MPI_INT, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        MPI_Request_free(&requests[i]);
    }
}

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
/* The datatype is left to the session's end, after which another may get its handle. */
static void session(int length)
{
    MPI_Datatype type;
    MPI_Session session;
    MPI_Group group;
    MPI_Comm all;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &all);
    MPI_Comm_rank(all, &rank);
    MPI_Type_contiguous(length, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv_replace(out, 1, type, 1 - rank, 0, 1 - rank, 0, all, MPI_STATUS_IGNORE);
    MPI_Comm_free(&all);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

static void partitions(void)
{
    MPI_Request requests[2];
    MPI_Precv_init(in, 3, 5, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Psend_init(out, 3, 5, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Pready_range(0, 2, requests[1]);
    MPI_Waitall(2, requests, (MPI_Status[2]){0});
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}
#endif

#if MPICH_NUMVERSION >= 40200000
static MPI_Comm of_threads;

static void *as_a_rank(void *unused)
{
    int own;
    MPIX_Threadcomm_start(of_threads);
    MPI_Comm_rank(of_threads, &own);
    int received[7];
    MPI_Request request;
    MPI_Irecv(received, 7, MPI_INT, own ^ 1, 0, of_threads, &request);
    MPI_Send(out, 7, MPI_INT, own ^ 1, 0, of_threads);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPIX_Threadcomm_finish(of_threads);
    return NULL;
}

/* Its ranks are threads, so it has more of them than its group has. */
static void threads(void)
{
    pthread_t other;
    MPIX_Threadcomm_init(MPI_COMM_WORLD, 2, &of_threads);
    pthread_create(&other, NULL, as_a_rank, NULL);
    as_a_rank(NULL);
    pthread_join(other, NULL);
    MPIX_Threadcomm_free(&of_threads);
}
#endif

static void spawn(char *program)
{
    MPI_Comm others, merged;
    MPI_Comm_get_parent(&others);
    int is_child = others != MPI_COMM_NULL;
    if (!is_child)
        MPI_Comm_spawn(program, (char *[]){"spawn", NULL}, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                       &others, MPI_ERRCODES_IGNORE);
    swap(17, rank, others);
    MPI_Intercomm_merge(others, is_child, &merged);
    swap(19, (2 * is_child + rank) ^ 3, merged);
    MPI_Comm_free(&merged);
    MPI_Comm_disconnect(&others);
}

int main(int argc, char **argv)
{
    int provided;
#define RUN(name, ...)                                                                             \
    for (int word = 1; word < argc; word++)                                                        \
        if (strcmp(argv[word], #name) == 0)                                                        \
    name(__VA_ARGS__)
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    if (strcmp(argv[1], "only_sessions") == 0) {
        session(3);
        session(7);
        return 0;
    }
#endif
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    RUN(graphs);
    RUN(finalizing);
    RUN(hoarding);
    RUN(spawn, argv[0]);
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    RUN(session, 3);
    RUN(partitions);
#endif
#if MPICH_NUMVERSION >= 40200000
    RUN(threads);
#endif
    return MPI_Finalize();
}

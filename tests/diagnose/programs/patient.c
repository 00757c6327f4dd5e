/* Correct jobs that stand still for a while: on four ranks for "pairs", and otherwise on two. */
#include "handshake.h"

#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

static int rank, value;

static long sleeps(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

/* Each stop would wake the thread, and start its timeout again. */
static void read_with_timeout(void)
{
    int ends[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){4, 0}, sizeof(struct timeval));
    long before = sleeps();
    int timed_out = read(ends[0], &value, 1) < 0 && errno == EAGAIN;
    tell("sleeps", timed_out ? sleeps() - before : -1);
}

static void *send_later(void *unused)
{
    pause_at("waiting");
    MPI_Send(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    return unused;
}

static void combine_slowly(void *in, void *out, int *count, MPI_Datatype *type)
{
    static int calls;
    (void)in, (void)out, (void)count, (void)type;
    if (!calls++)
        pause_at("waiting");
}

/* Ranks 0-1 are in one reduction and ranks 2-3 in another, each pair on its own communicator. */
static void reduce_in_pairs(void)
{
    MPI_Comm pair;
    MPI_Op slow;
    int result;
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &pair);
    MPI_Op_create(combine_slowly, 1, &slow);
    if (rank < 2)
        MPI_Allreduce(&value, &result, 1, MPI_INT, slow, pair);
    else
        MPI_Reduce(&value, &result, 1, MPI_INT, slow, 0, pair);
}

int main(int argc, char **argv)
{
    const char *how = argv[1];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &value);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pause_at("ready");
    if (!strcmp(how, "pairs")) {
        reduce_in_pairs();
    } else if (!strcmp(how, "thread")) {
        pthread_t sender;
        if (rank == 0)
            pthread_create(&sender, NULL, send_later, NULL);
        MPI_Recv(&(int){0}, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 0)
            pthread_join(sender, NULL);
        else
            MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    } else if (rank == 0 && !strcmp(how, "timeout")) {
        read_with_timeout();
    } else if (rank == 0 && !strcmp(how, "child")) {
        FILE *feed = popen("sleep 900; echo", "r");
        value = fgetc(feed);
        pclose(feed);
    } else if (rank == 0 && !strcmp(how, "socket")) {
        pause_at("waiting");
    } else if (rank == 0 && !strcmp(how, "stopped")) {
        raise(SIGSTOP);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}

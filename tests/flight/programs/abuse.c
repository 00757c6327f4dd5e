/*
 * abuse WHAT, on one rank: does what the flight recorder must survive, and pauses with one receive
 * open, of tag 77. It prints each result that it gets from MPI.
 */
#include "handshake.h"
#include <limits.h>
#include <mpi.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define SELF MPI_COMM_SELF
#define IGNORE MPI_STATUSES_IGNORE
#define SHOW(call) printf("%s %d\n", #call, (call) != MPI_SUCCESS)

enum { THREADS = 5, ROUNDS = 1009, HANDLES = 40009, COMMUNICATORS = 4099 };
static int number, flag;

static void make_errors(void)
{
    /* A page of null requests, and then nothing. */
    char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(pages + 4096, 4096);
    MPI_Request *last = (MPI_Request *)(pages + 4096) - 1, request;
    *last = MPI_REQUEST_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Group group, some;
    MPI_Comm_group(SELF, &group);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(SELF, MPI_ERRORS_RETURN);
    for (int twice = 0; twice < 2; twice++) {
        SHOW(MPI_Wait(NULL, MPI_STATUS_IGNORE));
        SHOW(MPI_Test(NULL, &flag, MPI_STATUS_IGNORE));
        SHOW(MPI_Test(last, NULL, MPI_STATUS_IGNORE));
        SHOW(MPI_Waitall(1, last, IGNORE));
        SHOW(MPI_Waitall(0, last + 1, IGNORE));
        SHOW(MPI_Waitall(-1, last, IGNORE));
        SHOW(MPI_Waitall(INT_MIN, last, IGNORE));
        SHOW(MPI_Waitsome(1, last, &number, &flag, IGNORE));
        SHOW(MPI_Testany(1, last, &number, &flag, MPI_STATUS_IGNORE));
#ifdef OPEN_MPI /* MPICH itself crashes. */
        SHOW(MPI_Waitany(1, last, NULL, MPI_STATUS_IGNORE));
        SHOW(MPI_Testsome(1, last, NULL, NULL, IGNORE));
        SHOW(MPI_Comm_dup(SELF, NULL));
        SHOW(MPI_Waitall(INT_MAX, NULL, IGNORE));
        SHOW(MPI_Group_incl(group, 1, NULL, &some));
        SHOW(MPI_Cart_create(SELF, -1, NULL, NULL, 0, &comm));
        SHOW(MPI_Startall(INT_MAX, last));
#endif
        SHOW(MPI_Request_free(last));
        SHOW(MPI_Cancel(last));
        SHOW(MPI_Isend(&number, -1, MPI_INT, 0, 0, SELF, &request));
        SHOW(MPI_Irecv(&number, 1, MPI_INT, 99, -99, SELF, &request));
        SHOW(MPI_Send(&number, 1, MPI_INT, 0, 0, comm));
        SHOW(MPI_Bcast(&number, 1, MPI_INT, INT_MAX, SELF));
        SHOW(MPI_Comm_free(&comm));
        SHOW(MPI_Comm_set_name(SELF, NULL));
        SHOW(MPI_Group_incl(group, 0, &number, &some));
    }
}

static void *exchange(void *own)
{
    MPI_Comm comm = *(MPI_Comm *)own, made;
    for (int round = 0, got; round < ROUNDS; round++) {
        MPI_Request request;
        MPI_Irecv(&got, 1, MPI_INT, 0, 3, comm, &request);
        MPI_Send(&round, 1, MPI_INT, 0, 3, comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Comm_dup(comm, &made);
        MPI_Barrier(made);
        MPI_Comm_free(&made);
    }
    return NULL;
}

static void run_threads(void)
{
    pthread_t threads[THREADS];
    static MPI_Comm comms[THREADS];
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(SELF, &comms[i]);
        MPI_Comm_set_name(comms[i], "own");
        pthread_create(&threads[i], NULL, exchange, &comms[i]);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* More handles than there is room for, and more communicators than there are records. */
static void overflow(void)
{
    static MPI_Request requests[HANDLES];
    for (int i = 0; i < HANDLES; i++)
        MPI_Recv_init(&number, 1, MPI_INT, 0, i % 30000, SELF, &requests[i]);
    SHOW(MPI_Waitall(HANDLES, requests, IGNORE));
    for (int i = 0; i < COMMUNICATORS; i++) {
        MPI_Comm made;
        MPI_Comm_dup(SELF, &made);
        MPI_Barrier(made);
        MPI_Comm_free(&made);
    }
}

/* A hot loop that asks about several requests from one place, and then forks. */
static void poll_in_turn(void)
{
    MPI_Request requests[3];
    int got[3];
    for (int round = 0; round < 101; round++) {
        for (int i = 0; i < 3; i++)
            MPI_Irecv(&got[i], 1, MPI_INT, 0, i, SELF, &requests[i]);
        for (int i = 0; i < 5003; i++) {
            if (i % 1201 == 1200)
                MPI_Send(&round, 1, MPI_INT, i < 4000 ? 0 : MPI_PROC_NULL, i / 1201, SELF);
            if (round % 2)
                MPI_Testany(3, requests, &number, &flag, MPI_STATUS_IGNORE);
            else
                MPI_Test(&requests[i / 7 % 3], &flag, MPI_STATUS_IGNORE);
        }
    }
    int status = 1;
    if (fork() == 0)
        _exit(MPI_Test(requests, &flag, MPI_STATUS_IGNORE));
    wait(&status);
    printf("child %d\n", status);
}

int main(int argc, char **argv)
{
    MPI_Request request;
    int is_threaded = strcmp(argv[1], "threads") == 0;
    MPI_Init_thread(&argc, &argv, is_threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &flag);
    MPI_Irecv(&number, 1, MPI_INT, 0, 77, SELF, &request);
    if (is_threaded)
        run_threads();
    else if (strcmp(argv[1], "errors") == 0)
        make_errors();
    else if (strcmp(argv[1], "overflow") == 0)
        overflow();
    else
        poll_in_turn();
    pause_at("ready");
    MPI_Send(&flag, 1, MPI_INT, 0, 77, SELF);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}

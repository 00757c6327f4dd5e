/* Rank 0 of 4 hangs in each call that the command line names, until the test lets the others do
 * their part. No number is a constant, so only the library's frames and objects can give it away.
 */
#include "handshake.h"

#include <mpi.h>
#include <string.h>

#define N(number) ((number) ^ zero)
#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

enum { LARGE = 1 << 21 };

/* The world's ranks 0 and 2; all from 3 down; 2, 0 and 3; and all in order. */
static MPI_Comm even, reversed, shuffled, copy;
static MPI_Win window;
static MPI_File file;
static int large[LARGE], sink[LARGE], rank;
static volatile int zero;

static void hold(void)
{
    MPI_Barrier(WORLD);
    if (rank == 0)
        pause_at("ready");
    else
        pause_at("held");
}

static void send_from(int sender, int to, int tag, MPI_Comm comm)
{
    if (rank == sender)
        MPI_Send(large, 3, MPI_INT, to, tag, comm);
}

static void receive_at(int receiver, int from, int tag, MPI_Comm comm)
{
    if (rank == receiver)
        MPI_Recv(sink, LARGE, MPI_INT, from, tag, comm, IGNORE);
}

static void hang_recv(void)
{
    send_from(1, 0, 103, WORLD);
    send_from(2, 3, 107, reversed);
    hold();
    if (rank == 0)
        MPI_Recv(sink, N(5), MPI_INT, N(2), N(41), WORLD, IGNORE);
    send_from(2, 0, 41, WORLD);
    receive_at(0, 1, 103, WORLD);
    receive_at(0, 1, 107, reversed);
}

static void hang_recv_any(void)
{
    hold();
    if (rank == 0)
        MPI_Recv(sink, N(5), MPI_INT, N(MPI_ANY_SOURCE), N(MPI_ANY_TAG), even, IGNORE);
    send_from(2, 0, 1, even);
}

static void hang_ssend(void)
{
    hold();
    if (rank == 0)
        MPI_Ssend(large, N(7), MPI_INT, N(1), N(43), reversed);
    receive_at(2, 3, 43, reversed);
}

static void hang_send(void)
{
    hold();
    if (rank == 0)
        MPI_Send(large, N(LARGE), MPI_INT, N(2), N(47), shuffled);
    receive_at(3, 1, 47, shuffled);
}

static void hang_sendrecv(void)
{
    hold();
    if (rank == 0)
        MPI_Sendrecv(large, N(3), MPI_INT, N(1), N(53), sink, N(3), MPI_INT, N(3), N(59), WORLD,
                     IGNORE);
    receive_at(1, 0, 53, WORLD);
    send_from(3, 0, 59, WORLD);
}

static void hang_probe(void)
{
    hold();
    if (rank == 0)
        MPI_Probe(N(3), N(61), WORLD, IGNORE);
    send_from(3, 0, 61, WORLD);
    receive_at(0, 3, 61, WORLD);
}

static void hang_barrier(void)
{
    hold();
    MPI_Barrier(copy);
}

static void hang_bcast(void)
{
    hold();
    MPI_Bcast(sink, N(11), MPI_INT, N(3), copy);
}

static void hang_reduce(void)
{
    hold();
    MPI_Reduce(large, sink, N(13), MPI_INT, MPI_MAX, N(3), reversed);
}

static void hang_allreduce(void)
{
    hold();
    MPI_Allreduce(large, sink, N(17), MPI_INT, MPI_SUM, WORLD);
}

static void hang_gather(void)
{
    hold();
    MPI_Gather(large, N(2), MPI_INT, sink, N(2), MPI_INT, N(3), reversed);
}

static void hang_scatter(void)
{
    hold();
    MPI_Scatter(large, N(2), MPI_INT, sink, N(2), MPI_INT, N(2), WORLD);
}

static void hang_alltoall(void)
{
    hold();
    MPI_Alltoall(large, N(2), MPI_INT, sink, N(2), MPI_INT, copy);
}

static void hang_split(void)
{
    MPI_Comm part;
    hold();
    MPI_Comm_split(copy, N(1), N(0), &part);
}

static void hang_wait(void)
{
    MPI_Request request;
    hold();
    if (rank == 0) {
        MPI_Irecv(sink, 3, MPI_INT, 1, 67, reversed, &request);
        MPI_Wait(&request, IGNORE);
    }
    send_from(2, 3, 67, reversed);
}

static void hang_waitall(void)
{
    MPI_Request requests[6] = {MPI_REQUEST_NULL};
    send_from(1, 0, 71, WORLD);
    hold();
    MPI_Ibarrier(copy, &requests[5]);
    if (rank == 0) {
        MPI_Irecv(sink, 3, MPI_INT, 1, 71, WORLD, &requests[1]);
        MPI_Irecv(sink + 8, 3, MPI_INT, 3, 73, WORLD, &requests[2]);
        MPI_Issend(large, 3, MPI_INT, 2, 79, WORLD, &requests[3]);
        MPI_Isend(large, LARGE, MPI_INT, 2, 83, shuffled, &requests[4]);
        MPI_Waitall(N(6), requests, MPI_STATUSES_IGNORE);
    }
    send_from(3, 0, 73, WORLD);
    receive_at(2, 0, 79, WORLD);
    receive_at(3, 1, 83, shuffled);
    MPI_Wait(&requests[5], IGNORE);
}

static void hang_waitany(void)
{
    MPI_Request requests[2];
    int index;
    hold();
    if (rank == 0) {
        MPI_Irecv(sink, 3, MPI_INT, MPI_ANY_SOURCE, 89, WORLD, &requests[0]);
        MPI_Recv_init(sink + 8, 3, MPI_INT, 1, 97, WORLD, &requests[1]);
        MPI_Start(&requests[1]);
        MPI_Waitany(N(2), requests, &index, IGNORE);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    send_from(3, 0, 89, WORLD);
    send_from(1, 0, 97, WORLD);
}

static void hang_test(void)
{
    MPI_Request request;
    hold();
    if (rank == 0) {
        MPI_Irecv(sink, 3, MPI_INT, 2, 101, WORLD, &request);
        for (int done = 0; !done;)
            MPI_Test(&request, &done, IGNORE);
    }
    send_from(2, 0, 101, WORLD);
}

static void hang_iprobe(void)
{
    hold();
    for (int found = rank; !found;)
        MPI_Iprobe(N(1), N(109), copy, &found, IGNORE);
    send_from(1, 0, 109, copy);
    receive_at(0, 1, 109, copy);
}

/* The first of the next six makes the window, and the last frees it. */
static void hang_fence(void)
{
    void *base;
    MPI_Win_allocate(64, 1, MPI_INFO_NULL, reversed, &base, &window);
    MPI_Win_set_name(window, "counter");
    hold();
    MPI_Win_fence(N(MPI_MODE_NOSUCCEED), window);
}

static void lock_and_put(void)
{
    MPI_Win_lock(N(MPI_LOCK_EXCLUSIVE), N(1), N(0), window);
    MPI_Put(large, N(1), MPI_INT, N(1), N(0), N(1), MPI_INT, window);
    MPI_Win_flush(N(1), window);
}

static void hang_lock(void)
{
    if (rank == 1)
        lock_and_put();
    hold();
    if (rank == 0)
        lock_and_put();
    if (rank <= 1)
        MPI_Win_unlock(1, window);
}

/* Rank 0 has the lock on rank 2 of the window, and waits elsewhere. */
static void hang_holding(void)
{
    if (rank == 0)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 2, 0, window);
    hold();
    MPI_Barrier(WORLD);
    if (rank == 0)
        MPI_Win_unlock(2, window);
}

/* Rank 0 exposes its window to ranks 3 and 1, and has access to rank 2's. */
static void exchange_in_epochs(int is_held_before_posts)
{
    MPI_Group all, origins, target, first;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 2, (int[]){3, 1}, &origins);
    MPI_Group_incl(all, 1, (int[]){2}, &target);
    MPI_Group_incl(all, 1, (int[]){0}, &first);
    if (is_held_before_posts)
        hold();
    if (rank % 2 == 0)
        MPI_Win_post(rank ? first : origins, 0, window);
    if (!is_held_before_posts)
        hold();
    if (rank != 2) {
        MPI_Win_start(rank ? first : target, N(0), window);
        MPI_Win_complete(window);
    }
    if (rank % 2 == 0)
        MPI_Win_wait(window);
}

static void hang_win_start(void)
{
    exchange_in_epochs(1);
}

static void hang_win_wait(void)
{
    exchange_in_epochs(0);
}

static void hang_win_free(void)
{
    hold();
    MPI_Win_free(&window);
}

/* Likewise with the file. */
static void hang_file_open(void)
{
    hold();
    MPI_File_open(reversed, "data", N(MPI_MODE_CREATE | MPI_MODE_RDWR), MPI_INFO_NULL, &file);
}

static void hang_file_write(void)
{
    hold();
    MPI_File_write_at_all(file, N(128 * rank), large, N(19), MPI_INT, IGNORE);
}

static void hang_file_close(void)
{
    hold();
    MPI_File_close(&file);
}

#define HANG(name)                                                                                 \
    {                                                                                              \
#name, hang_##name                                                                         \
    }
static const struct {
    const char *name;
    void (*call)(void);
} hangs[] = {
    HANG(recv),      HANG(recv_any),   HANG(ssend),      HANG(send),     HANG(sendrecv),
    HANG(probe),     HANG(barrier),    HANG(bcast),      HANG(reduce),   HANG(allreduce),
    HANG(gather),    HANG(scatter),    HANG(alltoall),   HANG(split),    HANG(wait),
    HANG(waitall),   HANG(waitany),    HANG(test),       HANG(iprobe),   HANG(fence),
    HANG(lock),      HANG(holding),    HANG(win_start),  HANG(win_wait), HANG(win_free),
    HANG(file_open), HANG(file_write), HANG(file_close),
};

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_split(WORLD, rank % 2, rank, &even);
    MPI_Comm_set_name(even, "every other");
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Comm_split(WORLD, rank == 1, (int[]){1, 0, 0, 2}[rank], &shuffled);
    MPI_Comm_dup(WORLD, &copy);
    for (int i = 1; i < argc; i++)
        for (size_t h = 0; h < sizeof hangs / sizeof *hangs; h++)
            if (strcmp(hangs[h].name, argv[i]) == 0)
                hangs[h].call();
    MPI_Finalize();
    return 0;
}

/*
 * On 4 ranks: makes communicators in every way, completes requests in every way, and then stops
 * with something open. Each rank writes its communicators' true members to members.RANK.
 */
#include "handshake.h"
#include <mpi.h>

#define WORLD MPI_COMM_WORLD
enum { RANKS = 4, MANY = 701 };

static int me, left, right, data[MANY];
static FILE *truth;

static MPI_Comm named(MPI_Comm comm, const char *name)
{
    if (comm == MPI_COMM_NULL)
        return comm;
    int size, members[RANKS];
    MPI_Group own, world;
    MPI_Comm_set_name(comm, name);
    MPI_Comm_size(comm, &size);
    MPI_Comm_group(comm, &own);
    MPI_Comm_group(WORLD, &world);
    MPI_Group_translate_ranks(own, size, (int[]){0, 1, 2, 3}, world, members);
    MPI_Group_free(&own);
    MPI_Group_free(&world);
    fputs(name, truth);
    for (int i = 0; i < size; i++)
        fprintf(truth, " %d", members[i]);
    fputs("\n", truth);
    fflush(truth);
    return comm;
}

static MPI_Comm make_communicators(void)
{
    MPI_Comm made, backwards, grid;
    MPI_Group all, some, others, both;
    MPI_Comm_split(WORLD, 5, -me, &backwards);
    named(backwards, "backwards");
    MPI_Comm_split(backwards, me % 2, 0, &made);
    named(made, "parity");
    MPI_Comm_split(WORLD, me == 1 ? MPI_UNDEFINED : 3, 0, &made);
    named(made, "without_one");
    MPI_Comm_split_type(backwards, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made);
    named(made, "node");
    MPI_Cart_create(backwards, 2, (int[]){2, 2}, (int[]){1, 0}, 1, &grid);
    named(grid, "grid");
    MPI_Cart_sub(grid, (int[]){1, 0}, &made);
    named(made, "column");
    MPI_Comm_dup(MPI_COMM_SELF, &made);
    named(made, "alone");

    MPI_Comm_group(backwards, &all);
    MPI_Group_incl(all, 2, (int[]){2, 0}, &some);
    MPI_Group_range_excl(all, 1, (int[][3]){{0, 3, 3}}, &others);
    MPI_Group_union(some, others, &both);
    MPI_Group_free(&others);
    MPI_Comm_create(WORLD, both, &made);
    named(made, "created");
    MPI_Group_free(&both);
    if (me % 2) {
        MPI_Comm_create_group(WORLD, some, 9, &made);
        MPI_Comm_dup(named(made, "from_group"), &made);
        named(made, "its_duplicate");
    }

    /* The handle is used again and again, and the count must start anew. */
    for (int i = 0; i < 101; i++) {
        MPI_Comm_dup(i < 3 ? WORLD : MPI_COMM_SELF, &made);
        MPI_Barrier(made);
        MPI_Comm_free(&made);
    }
    MPI_Request request;
    MPI_Comm_idup(WORLD, &made, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    named(made, "last");
    for (int i = 0; i < 3; i++)
        MPI_Barrier(made);
    return backwards;
}

static void begin(int count, int tag, MPI_Request *requests)
{
    for (int i = 0; i < count; i++)
        MPI_Irecv(&data[i], 1, MPI_INT, 0, tag, MPI_COMM_SELF, &requests[i]);
    for (int i = 0; i < count; i++)
        MPI_Send(&me, 1, MPI_INT, 0, tag, MPI_COMM_SELF);
}

/* Each way has handles that no later one uses, so one that stays open shows. */
static void complete_requests(void)
{
    static MPI_Request many[MANY], all[3], any[3], some[3], one, tested[3][3], cancelled, freed;
    int flag = 0, index, count, indices[3];
    begin(MANY, 1, many);
    begin(3, 2, all);
    begin(3, 3, any);
    begin(3, 4, some);
    begin(1, 5, &one);
    for (int i = 0; i < 3; i++)
        begin(3, 6 + i, tested[i]);
    begin(1, 9, &freed);
    MPI_Irecv(data, 1, MPI_INT, 0, 10, MPI_COMM_SELF, &cancelled);

    MPI_Waitall(MANY, many, MPI_STATUSES_IGNORE);
    MPI_Waitall(3, all, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 3; i++)
        MPI_Waitany(3, any, &index, MPI_STATUS_IGNORE);
    for (int done = 0; done < 3; done += count)
        MPI_Waitsome(3, some, &count, indices, MPI_STATUSES_IGNORE);
    while (!flag)
        MPI_Test(&one, &flag, MPI_STATUS_IGNORE);
    for (flag = 0; !flag;)
        MPI_Testall(3, tested[0], &flag, MPI_STATUSES_IGNORE);
    for (int done = 0; done < 3; done += flag)
        MPI_Testany(3, tested[1], &index, &flag, MPI_STATUS_IGNORE);
    for (int done = 0; done < 3; done += count)
        MPI_Testsome(3, tested[2], &count, indices, MPI_STATUSES_IGNORE);
    MPI_Request_free(&freed);
    MPI_Cancel(&cancelled);
    MPI_Wait(&cancelled, MPI_STATUS_IGNORE);
}

static void exchange(void)
{
    MPI_Request persistent[2];
    MPI_Recv_init(data, 1, MPI_INT, left, 11, WORLD, &persistent[0]);
    MPI_Send_init(&me, 1, MPI_INT, right, 11, WORLD, &persistent[1]);
    for (int i = 0; i < 7; i++) {
        MPI_Startall(2, persistent);
        MPI_Waitall(2, persistent, MPI_STATUSES_IGNORE);
    }
    for (int step = 0; step < 97; step++)
        MPI_Sendrecv(&me, 1, MPI_INT, me, 100 + step, data, 1, MPI_INT, me, 100 + step, WORLD,
                     MPI_STATUS_IGNORE);
}

/* Rank 2 once takes the other line. */
static void reduce(MPI_Comm comm)
{
    for (int step = 0; step < 13; step++) {
        MPI_Allreduce(MPI_IN_PLACE, data, 3, MPI_INT, MPI_MAX, comm);
        if (me == 2 && step == 5)
            MPI_Barrier(comm); /* odd */
        else
            MPI_Barrier(comm); /* usual */
    }
}

static void open_epochs(void)
{
    MPI_Win locked, exposed;
    MPI_Group world, origin;
    MPI_File file;
    void *base;
    MPI_File_open(WORLD, "field.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, me, &me, 1, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_Win_allocate(4, 1, MPI_INFO_NULL, WORLD, &base, &locked);
    MPI_Win_allocate(4, 1, MPI_INFO_NULL, WORLD, &base, &exposed);
    MPI_Win_fence(0, exposed);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, exposed);
    MPI_Win_lock_all(0, locked);
    MPI_Win_unlock_all(locked);
    MPI_Barrier(WORLD);
    if (me != 3)
        return;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 3, 0, locked);
    MPI_Win_get_group(exposed, &world);
    MPI_Group_incl(world, 2, (int[]){2, 0}, &origin);
    MPI_Win_post(origin, 0, exposed);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &me);
    left = (me + RANKS - 1) % RANKS;
    right = (me + 1) % RANKS;
    char path[32];
    snprintf(path, sizeof path, "members.%d", me);
    truth = fopen(path, "w");
    MPI_Comm backwards = make_communicators();
    reduce(backwards);
    complete_requests();
    exchange();
    open_epochs();
    pause_at("ready");

    MPI_Request requests[4] = {MPI_REQUEST_NULL};
    int flag;
    if (me == 0) {
        MPI_Send(data, 2, MPI_INT, 1, 901, WORLD); /* stray */
        MPI_Irecv(data, 5, MPI_DOUBLE, 0, 21, backwards, &requests[1]);
        MPI_Irecv(data, 1, MPI_INT, MPI_PROC_NULL, 22, WORLD, &requests[2]);
        MPI_Ibcast(&data[20], 1, MPI_INT, 3, WORLD, &requests[3]);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    } else if (me == 1) {
        MPI_Recv(data, 2, MPI_INT, 0, 900, WORLD, MPI_STATUS_IGNORE);
    } else if (me == 2) {
        MPI_Irecv(data, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, backwards, requests);
        for (;;) {
            MPI_Test(requests, &flag, MPI_STATUS_IGNORE);
            MPI_Iprobe(3, 23, WORLD, &flag, MPI_STATUS_IGNORE);
        }
    }
    pause_at("never");
}

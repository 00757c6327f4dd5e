/*
 * Runs a hot phase until the file "cool" appears; then a cool one,
 * until "done" does. Broadcasts go on throughout and are counted. They come milliseconds apart, so
 * that they are rare also where a probe is slow.
 *
 * The argument names the hot call: "poll", with no other call at all, or "reduce".
 */
#include "handshake.h"
#include <mpi.h>
#include <string.h>

static long hot_calls, rare_calls;
static int only_polls;

static void hot_call(void)
{
    int flag, value = (int)hot_calls++, sum = -1;
    if (only_polls) {
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_SELF, &flag, MPI_STATUS_IGNORE);
        return;
    }
    MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
    if (sum != value)
        abort();
}

static void rare_call(void)
{
    long value = rare_calls++;
    MPI_Bcast(&value, 1, MPI_LONG, 0, MPI_COMM_SELF);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    only_polls = strcmp(argv[1], "poll") == 0;
    pause_at("ready");
    while (access("cool", F_OK) != 0 || hot_calls < 10000019) {
        for (int call = 0; call < 500009; call++)
            hot_call();
        if (!only_polls)
            rare_call();
    }
    for (int call = 0; call < 1009; call++)
        MPI_Barrier(MPI_COMM_SELF);
    while (access("done", F_OK) != 0) {
        usleep(5000);
        rare_call();
    }
    tell("hot", (double)hot_calls);
    tell("rare", (double)rare_calls);
    pause_at("cooled");
    for (int call = 0; call < 101; call++)
        hot_call();
    pause_at("done");
    return MPI_Finalize();
}

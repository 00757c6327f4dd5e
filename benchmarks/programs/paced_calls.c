/* paced_calls RATE SECONDS: makes that many calls a second, evenly, and prints what it achieved. */
#include "handshake.h"
#include <mpi.h>

enum { BURST = 100 };

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    pause_at("ready");
    double rate = strtod(argv[1], NULL);
    long calls = (long)(rate * strtod(argv[2], NULL));
    double started = now();
    for (long made = 0; made < calls; made += BURST) {
        while (now() - started < (double)made / rate)
            continue;
        for (int i = 0; i < BURST; i++)
            MPI_Barrier(MPI_COMM_SELF);
    }
    tell("rate", (double)calls / (now() - started));
    pause_at("done");
    return MPI_Finalize();
}

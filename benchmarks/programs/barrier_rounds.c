/* Each time that it is released, tells the nanoseconds that an empty barrier takes. */
#include "handshake.h"
#include <mpi.h>

enum { BATCHES = 30, CALLS = 2000 };

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    for (;;) {
        pause_at("round");
        double fastest = 1e9;
        for (int batch = 0; batch < BATCHES; batch++) {
            double started = now();
            for (int call = 0; call < CALLS; call++)
                MPI_Barrier(MPI_COMM_WORLD);
            double seconds = now() - started;
            fastest = seconds < fastest ? seconds : fastest;
        }
        tell("ns", fastest * 1e9 / CALLS);
    }
}

/* Makes 31 barriers, pauses at "ready", and makes 6 more. */
#include "handshake.h"
#include "stand_in.h"

int main(int argc, char **argv)
{
    pause_at("started");
    MPI_Init(&argc, &argv);
    for (int i = 0; i < 31; i++)
        MPI_Barrier(0);
    pause_at("ready");
    for (int i = 0; i < 6; i++)
        MPI_Barrier(0);
    return MPI_Finalize();
}

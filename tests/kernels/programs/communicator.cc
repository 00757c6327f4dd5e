// Reaches MPI_Barrier only through the C++ bindings' table of virtual functions.
#include "handshake.h"
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI::Init(argc, argv);
    MPI::Comm *volatile world = &MPI::COMM_WORLD;
    pause_at("ready");
    for (int call = 0; call < 31; call++)
        world->Barrier();
    pause_at("done");
    MPI::Finalize();
}

// Rank 1 fails in the way that the argument names, while the others wait for it.
#include <mpi.h>

#include <cassert>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <unistd.h>

namespace mesh
{
struct Tangled : std::out_of_range {
    using std::out_of_range::out_of_range;
};
} // namespace mesh

#define STEP static __attribute__((noinline))

STEP int descend(volatile int *above)
{
    volatile int here[64] = {*above};
    return descend(here) + here[1];
}

// Takes 100 MiB, and all the rest once the file `go` is there.
STEP void grow()
{
    for (int taken = 0;; taken++) {
        static void *volatile block;
        block = memset(malloc(1 << 20), 1, 1 << 20);
        if (taken == 100)
            sleep(1), std::ofstream("grown");
        while (taken == 100 && access("go", F_OK))
            usleep(10000);
    }
}

STEP void fail(const std::string &how)
{
    volatile int zero = 0;
    int word = 0;
    if (how == "throw")
        throw mesh::Tangled("cell 7 is inverted"); // throw
    if (how == "assert") {
        try {
            throw std::runtime_error("caught long ago");
        } catch (const std::exception &) {
        }
        assert(zero); // assert
    }
    if (how == "rank")
        MPI_Send(&word, 1, MPI_INT, 99, 0, MPI_COMM_WORLD); // rank
    if (how == "divide")
        zero = 7 / zero; // divide
    if (how == "exit")
        exit(3); // exit
    if (how == "leave")
        exit(0); // leave
    if (how == "recurse")
        descend(&zero);
    if (how == "call")
        ((void (*)())(long)zero)(); // call
    if (how == "thread")
        std::thread([&] { *(volatile int *)(long)zero = 1; }).join(); // thread
    if (how == "caught")
        signal(SIGSEGV, [](int) { MPI_Abort(MPI_COMM_WORLD, 59); });
    if (how == "caught")
        *(volatile int *)(long)zero = 1; // caught
    if (how == "grow")
        grow();
    zero = 1;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1)
        fail(argv[1]);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}

/*
 * Takes steps, and at "ready" waits for the test. Then the last rank goes wrong as the argument
 * says, while the others wait for it. Each line that a verdict should name is marked.
 */
#include "handshake.h"

#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

static volatile double residual = 1;
static int rank, size;

static void step(void)
{
    usleep(10000);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void read_input(void)
{
    char byte;
    mkfifo("input.fifo", 0600);
    int file = open("input.fifo", O_RDWR);
    exit(read(file, &byte, 1) < 0); /* block */
}

__attribute__((noinline)) static void iterate(void)
{
    /* clang-format off */
    for (volatile long sweeps = 0; residual > 0;) sweeps++; /* loop */
    /* clang-format on */
}

static void poll_for_message(void)
{
    for (int found = 0; !found; usleep(1000))
        MPI_Iprobe(0, 5, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

static void abort_job(int number)
{
    MPI_Abort(MPI_COMM_WORLD, number);
}

int main(int argc, char **argv)
{
    const char *fault = argv[1];
    int value;
    if (argc > 2)
        signal(SIGTERM, strcmp(argv[2], "aborts") == 0 ? abort_job : SIG_IGN);
    if (strcmp(fault, "init") == 0)
        pause_at("before");
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 0; i < 13; i++)
        step();
    pause_at("ready");
    step();
    while (strcmp(fault, "later") == 0) {
        if (rank == size - 1 && access("stall", F_OK) == 0)
            read_input();
        step();
    }
    for (int i = 0; strcmp(fault, "quiet") == 0 && i < 3; i++) {
        /* Each rank in turn, and then all together. */
        if (i == rank || i == 2)
            usleep(1000 * atoi(getenv("QUIET_MS")));
        step();
    }
    if (rank == size - 1) {
        if (strcmp(fault, "block") == 0 || strcmp(fault, "finalize") == 0)
            read_input();
        if (strcmp(fault, "loop") == 0)
            iterate();
        if (strcmp(fault, "poll") == 0)
            poll_for_message();
        if (strcmp(fault, "recv") == 0)
            MPI_Recv(&value, 1, MPI_INT, 0, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* recv */
        if (strcmp(fault, "exit") == 0)
            _exit(0);
    }
    if (strcmp(fault, "finalize") != 0)
        step();
    MPI_Finalize();
    pause_at("finalized");
    return 0;
}

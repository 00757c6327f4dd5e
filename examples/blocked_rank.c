/* SPDX-License-Identifier: Apache-2.0 */
/* One rank reads its input from a FIFO that nothing writes to. */
#include "example.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static __attribute__((noinline)) double load_step(const char *path)
{
    double value = 0;
    mkfifo(path, 0600);
    int input = open(path, O_RDWR);
    if (read(input, &value, sizeof value) < 0)
        perror(path);
    close(input);
    return value;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    double residual = rank == faulty ? load_step("input.fifo") : 0;
    MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return MPI_Finalize();
}

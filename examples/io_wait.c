/* SPDX-License-Identifier: Apache-2.0 */
/* Every rank forces its own file to disk in each step. In the variant `buffered`, none does. */
#include "steps.h"

#include <fcntl.h>
#include <unistd.h>

static int file;
static bool is_buffered;

static __attribute__((noinline)) void save_part(void)
{
    static char part[4096];
    if (pwrite(file, part, sizeof part, 0) < 0 || (!is_buffered && fsync(file) != 0))
        MPI_Abort(MPI_COMM_WORLD, 1);
}

static void step(void)
{
    relax(2000);
    save_part();
}

int main(int argc, char **argv)
{
    char name[32];
    start(argc, argv);
    snprintf(name, sizeof name, "part%d.dat", rank);
    file = open(name, O_WRONLY | O_CREAT, 0600);
    is_buffered = is_variant(argc, argv, "buffered");
    return run_steps(argc, argv, step);
}

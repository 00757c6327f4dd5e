/* SPDX-License-Identifier: Apache-2.0 */
/* One rank keeps 20 MB of results a second, and never frees them. In the variant `freed` it does,
 * and in `table` it reads at random from the mapped file table.dat instead. Run the first under a
 * limit of 300 MB, and the second under one of 100 MB:
 *
 *     dd if=/dev/zero of=table.dat bs=1M count=128 oflag=direct
 *     systemd-run --scope -p MemoryMax=300M mpirun -n 2 ./memory_pressure
 */
#include "steps.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BYTES_A_SECOND = 20 << 20, MOST_KEPT = 1 << 30, TABLE_BYTES = 128 << 20, PIECE = 1 << 16 };

static char *volatile results;
static const volatile char *table;
static double began;
static bool frees;

static __attribute__((noinline)) void keep_results(void)
{
    static long kept;
    for (; kept < (seconds_now() - began) * BYTES_A_SECOND && kept < MOST_KEPT; kept += PIECE) {
        if (frees)
            free(results);
        results = malloc(PIECE);
        memset(results, 1, PIECE);
    }
}

static void map_table(void)
{
    int file = open("table.dat", O_RDONLY);
    if (lseek(file, 0, SEEK_END) < TABLE_BYTES) {
        fputs("table.dat must have 128 MB. The top of the source says how to make it.\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    table = mmap(NULL, TABLE_BYTES, PROT_READ, MAP_SHARED, file, 0);
    madvise((void *)table, TABLE_BYTES, MADV_RANDOM);
}

static void step(void)
{
    relax(2000000);
    for (int lookup = 0; table && lookup < 300; lookup++)
        (void)table[random() % TABLE_BYTES];
    if (rank == faulty && !table)
        keep_results();
}

int main(int argc, char **argv)
{
    start(argc, argv);
    if (rank == faulty && is_variant(argc, argv, "table"))
        map_table();
    frees = is_variant(argc, argv, "freed");
    began = seconds_now();
    return run_steps(argc, argv, step);
}

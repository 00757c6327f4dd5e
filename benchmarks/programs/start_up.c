/* Prints the processor time from the start of the process to the end of MPI_Init, and its memory.
 */
#include <mpi.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    /* Not wall time, nearly all of which is spent asleep in MPI_Init, and varies by more. */
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    printf("figure start_ms %f\n", used.tv_sec * 1e3 + used.tv_nsec / 1e6);

    long pages;
    FILE *statm = fopen("/proc/self/statm", "r");
    if (fscanf(statm, "%*d %ld", &pages) == 1)
        printf("figure resident_mb %f\n", pages * sysconf(_SC_PAGESIZE) / 1e6);
    fclose(statm);
    return MPI_Finalize();
}

/* A faulty rank writes over the memory that it shares with the sampler, and goes on calling MPI. */
#include "handshake.h"

#include <stdint.h>
#include <string.h>

int MPI_Init(int *, char ***), MPI_Barrier(int), MPI_Finalize(void);

int main(void)
{
    uint64_t *start = NULL, *end = NULL;
    char line[512];
    MPI_Init(NULL, NULL);
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "mpitrace-samples"))
            sscanf(line, "%p-%p", (void **)&start, (void **)&end);
    if (!start)
        return 1;
    pause_at("ready");
    for (int round = 0; round < 31; round++) {
        /* Small numbers pass for sizes, and addresses of code for return addresses. */
        for (uint64_t *word = end; --word >= start;) {
            uint64_t choices[] = {8 * (random() % 64), 8 * (random() % 140000), -random(),
                                  (uintptr_t)main + random() % 512};
            *word = choices[word == start ? round % 3 : random() % 4];
        }
        MPI_Barrier(0);
        usleep(10000);
    }
    pause_at("done");
    MPI_Finalize();
}

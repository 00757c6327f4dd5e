/* A healthy job with eight helper threads for each rank, which wake every few milliseconds. */
#include "../../../examples/steps.h"

#include <pthread.h>
#include <unistd.h>

static void *help(void *unused)
{
    for (;;)
        usleep(5000);
    return unused;
}

static void step(void)
{
    relax(5000000);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    for (int helper = 0; helper < 8; helper++)
        pthread_create(&(pthread_t){0}, NULL, help, NULL);
    return run_steps(argc, argv, step);
}

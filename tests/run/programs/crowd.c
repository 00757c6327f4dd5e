/* As many threads at once as the argument says, each of which calls from 100 places. */
#include "stand_in.h"

#include <pthread.h>

#define TEN(call) call, call, call, call, call, call, call, call, call, call

static pthread_barrier_t everyone;

static void *call_from_many_places(void *unused)
{
    TEN((TEN(MPI_Barrier(0))));
    pthread_barrier_wait(&everyone);
    return NULL;
}

int main(int argc, char **argv)
{
    static pthread_t threads[2000];
    int count = atoi(argv[1]);
    pthread_barrier_init(&everyone, NULL, count);
    MPI_Init(&argc, &argv);
    for (int i = 0; i < count; i++)
        CHECK(pthread_create(&threads[i], NULL, call_from_many_places, NULL) == 0);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}

/* Threads of one rank make, use and free types, and so keep taking each other's handles. */
#include <mpi.h>
#include <pthread.h>

/* No thread gets further ahead than the recorder remembers frees. */
enum { THREADS = 4, ROUNDS = 50000, MOST_AHEAD = 100 };

static pthread_barrier_t abreast;

static void *make_and_free_types(void *number)
{
    int tag = (int)(long)number;
    char buffer[THREADS] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Datatype type;
        MPI_Type_contiguous(1 + tag, MPI_CHAR, &type);
        MPI_Type_commit(&type);
        MPI_Sendrecv_replace(buffer, 1, type, 0, tag, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Type_free(&type);
        if (round % MOST_AHEAD == 0)
            pthread_barrier_wait(&abreast);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    int provided;
    pthread_t threads[THREADS];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    pthread_barrier_init(&abreast, NULL, THREADS);
    for (long i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, make_and_free_types, (void *)i);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return MPI_Finalize();
}

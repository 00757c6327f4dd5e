/* Ways to make a remembered handle wrong, on two ranks. Prints the bytes sent to the other. */
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum { MANY = 1500, THREADS = 3 };

static int rank;
static atomic_long sent;

static MPI_Datatype chars(int count)
{
    MPI_Datatype type;
    MPI_Type_contiguous(count, MPI_CHAR, &type);
    MPI_Type_commit(&type);
    return type;
}

static void swap(MPI_Datatype type, int bytes, MPI_Comm communicator, int tag)
{
    char buffer[MANY] = {0};
    int own;
    MPI_Comm_rank(communicator, &own);
    MPI_Sendrecv_replace(buffer, 1, type, 1 - own, tag, 1 - own, tag, communicator,
                         MPI_STATUS_IGNORE);
    sent += bytes;
}

static void *make_and_free_types(void *number)
{
    int tag = (int)(long)number;
    for (int bytes = 1; bytes <= 50; bytes++) {
        MPI_Datatype type = chars(bytes + 100 * tag);
        swap(type, bytes + 100 * tag, MPI_COMM_WORLD, tag);
        MPI_Type_free(&type);
    }
    return NULL;
}

static int use_once_more(MPI_Comm dying, int key, void *value, void *state)
{
    swap(MPI_INT, sizeof(int), dying, 0);
    return MPI_SUCCESS;
}

int main(int argc, char **argv)
{
    int provided, key;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    /* More than are remembered, and then more frees at once than are. */
    static MPI_Datatype types[MANY];
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < MANY; i++)
            types[i] = chars(pass ? MANY - i : i + 1);
        for (int i = 0; i < MANY; i += 3)
            swap(types[i], pass ? MANY - i : i + 1, MPI_COMM_WORLD, 0);
        for (int i = 0; i < MANY; i++)
            MPI_Type_free(&types[i]);
    }

    /* Each takes the handle of the last, with the ranks the other way round. */
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, use_once_more, &key, NULL);
    for (int i = 0; i < 6; i++) {
        MPI_Comm model, copy;
        MPI_Request request;
        MPI_Comm_split(MPI_COMM_WORLD, 0, i % 2 ? rank : -rank, &model);
        MPI_Comm_idup(model, &copy, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Comm_set_attr(copy, key, NULL);
        swap(MPI_INT, sizeof(int), copy, 0);
        MPI_Comm_free(&copy);
        MPI_Comm_free(&model);
    }

    pthread_t threads[THREADS];
    for (long i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, make_and_free_types, (void *)i);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    if (rank == 0)
        printf("%ld\n", (long)sent);
    return MPI_Finalize();
}

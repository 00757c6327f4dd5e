/* Jobs that could be taken for broken ones. Sleeping stands for work, so that load changes little.
 * The arguments are a rank and the shape's name. */
#include "../../../examples/example.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { STEP_MICROSECONDS = 250000 };

static void halo(void)
{
    for (int out = 0, in;; usleep(STEP_MICROSECONDS))
        MPI_Sendrecv(&out, 1, MPI_INT, (rank + 1) % size, 0, &in, 1, MPI_INT,
                     (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void master_worker(void)
{
    MPI_Status status;
    int task = 0;
    while (rank == faulty) {
        MPI_Recv(&task, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &status);
        MPI_Send(&task, 1, MPI_INT, status.MPI_SOURCE, 0, MPI_COMM_WORLD);
    }
    for (;; usleep(STEP_MICROSECONDS)) {
        MPI_Send(&task, 1, MPI_INT, faulty, 0, MPI_COMM_WORLD);
        MPI_Recv(&task, 1, MPI_INT, faulty, 0, MPI_COMM_WORLD, &status);
    }
}

static void independent(void)
{
    compute(600);
}

/* Works between polls for a message that comes only at the end. */
static void overlap(void)
{
    for (int arrived = 0; !arrived; compute(0.02))
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &arrived, MPI_STATUS_IGNORE);
}

static void serial_output(void)
{
    static char block[4096];
    int file = open("results.dat", O_WRONLY | O_CREAT, 0600);
    while (rank == faulty && pwrite(file, block, sizeof block, 0) > 0)
        usleep(20000);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void *work(void *unused)
{
    compute(600);
    return unused;
}

/* The main thread of each rank is in a receive, which alone would be a deadlock. */
static void worker_thread(void)
{
    pthread_t worker;
    int message;
    if (rank == faulty)
        pthread_create(&worker, NULL, work, NULL);
    MPI_Recv(&message, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void child_process(void)
{
    if (rank == faulty && system("while :; do :; done") != 0)
        perror("system");
    MPI_Barrier(MPI_COMM_WORLD);
}

static void rest(void)
{
    if (rank == faulty)
        sleep(240);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void uneven(void)
{
    for (;; MPI_Barrier(MPI_COMM_WORLD))
        usleep(rank == faulty ? STEP_MICROSECONDS : STEP_MICROSECONDS / 25);
}

/* Ends by itself, with the other ranks waiting in Finalize. */
static void late_finish(void)
{
    usleep(rank == faulty ? 8 * STEP_MICROSECONDS : STEP_MICROSECONDS);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } shapes[] = {
        {"halo", halo},
        {"master_worker", master_worker},
        {"independent", independent},
        {"overlap", overlap},
        {"serial_output", serial_output},
        {"worker_thread", worker_thread},
        {"child_process", child_process},
        {"rest", rest},
        {"uneven", uneven},
        {"late_finish", late_finish},
    };
    start(argc, argv);
    for (size_t shape = 0; shape < sizeof shapes / sizeof *shapes; shape++)
        if (strcmp(argv[2], shapes[shape].name) == 0)
            shapes[shape].run();
    return MPI_Finalize();
}

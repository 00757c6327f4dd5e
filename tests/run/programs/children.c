/* Makes 17 barriers, and children that make more. */
#include "stand_in.h"

#include <sys/wait.h>
#include <unistd.h>

static pid_t child;

static void fork_inside_a_call(void)
{
    child = fork();
}

static void finish_child(void)
{
    if (!child) {
        for (int i = 0; i < 5; i++)
            MPI_Barrier(0);
        exit(MPI_Finalize());
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char **argv)
{
    int first_free = dup(0);
    close(first_free);
    MPI_Init(&argc, &argv);
    CHECK(dup(0) == first_free);
    for (int i = 0; i < 10; i++)
        MPI_Barrier(0);
    child = fork();
    finish_child();
    MPI_Visit(fork_inside_a_call);
    finish_child();
    CHECK(system("exit 3") == 3 << 8);
    if (!(child = vfork()))
        execlp("true", "true", NULL);
    finish_child();
    for (int i = 0; i < 7; i++)
        MPI_Barrier(0);
    return MPI_Finalize();
}

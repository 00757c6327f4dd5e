/* Two fibers hand over to each other from inside MPI_Reduce_local, so their calls overlap. */
#include "handshake.h"
#include <mpi.h>
#include <ucontext.h>

static ucontext_t scheduler, fibers[2];
static char stacks[2][1 << 18];
static int running, returns;
static MPI_Op hand_over;

static void switch_fiber(void *in, void *inout, int *count, MPI_Datatype *type)
{
    running = !running;
    swapcontext(&fibers[!running], &fibers[running]);
}

static void work(void)
{
    int in = 0, inout = 0;
    for (int i = 0; i < 13; i++) {
        MPI_Reduce_local(&in, &inout, 1, MPI_INT, hand_over);
        returns++;
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    pause_at("ready");
    MPI_Op_create(switch_fiber, 1, &hand_over);
    for (int i = 0; i < 2; i++) {
        getcontext(&fibers[i]);
        fibers[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = sizeof stacks[i]};
        fibers[i].uc_link = i == 0 ? &fibers[1] : &scheduler;
        makecontext(&fibers[i], work, 0);
    }
    swapcontext(&scheduler, &fibers[0]);
    for (int i = 0; i < 31; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return returns != 26;
}

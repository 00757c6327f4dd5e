/* Another profiler, which wraps MPI_Barrier with GOTCHA. */
#include <gotcha/gotcha.h>
#include <mpi.h>
#include <stdio.h>

static gotcha_wrappee_handle_t handle;
static int barriers;

static int count_barrier(MPI_Comm comm)
{
    barriers++;
    return ((__typeof__(&MPI_Barrier))gotcha_get_wrappee(handle))(comm);
}

__attribute__((constructor)) static void wrap(void)
{
    static struct gotcha_binding_t binding = {"MPI_Barrier", count_barrier, &handle};
    gotcha_wrap(&binding, 1, "tool");
}

__attribute__((destructor)) static void report(void)
{
    if (barriers)
        printf("tool: %d\n", barriers);
}

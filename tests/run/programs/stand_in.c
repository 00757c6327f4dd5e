#include "stand_in.h"

#include <errno.h>
#include <stdarg.h>

int PMPI_Init(int *argc, char ***argv)
{
    return 0;
}
int MPI_Init(int *argc, char ***argv) __attribute__((weak, alias("PMPI_Init")));

int MPI_Finalize(void)
{
    return 0;
}

int PMPI_Barrier(int comm)
{
    return comm;
}
int MPI_Barrier(int comm) __attribute__((weak, alias("PMPI_Barrier")));

int MPI_Visit(void (*callback)(void))
{
    callback();
    return 0;
}

long MPI_Sixteen(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j,
                 long k, long l, long m, long n, long o, long p)
{
    long values[] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p}, sum = 0;
    for (int at = 0; at < 16; at++)
        sum += (at + 1) * values[at];
    return sum;
}

double MPI_Sum(int count, ...)
{
    va_list values;
    va_start(values, count);
    double sum = 0;
    for (int at = 1; at <= count; at++)
        sum += at * va_arg(values, double);
    va_end(values);
    return sum;
}

long double MPI_Third(long double value)
{
    return value / 3;
}

struct triple MPI_Rotate(struct triple value)
{
    return (struct triple){value.b, value.c, value.a};
}

int MPI_Swap_errno(int value)
{
    int before = errno;
    errno = value;
    return before;
}

int MPI_Sendrecv(const void *out, int count, int type, int dest, int tag, void *in, int room,
                 int in_type, int source, int in_tag, int comm, void *status)
{
    return 0;
}

int PMPI_Type_size_x(int type, long *size)
{
    *size = type;
    return 0;
}

#ifdef LIKE_MPICH
int MPIR_Dup_fn;
#endif

static int increment(int value)
{
    return value + 1;
}

static int (*choose(void))(int)
{
    return increment;
}
int MPI_Chosen(int value) __attribute__((ifunc("choose")));

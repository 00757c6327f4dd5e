/* Passes every kind of argument, with the stack at every place in a page. */
#include "stand_in.h"

#include <alloca.h>
#include <errno.h>

static __attribute__((noinline)) void call_with_errno(long n)
{
    errno = 1000 + n;
    CHECK(MPI_Swap_errno(77) == 1000 + n && errno == 77);
}

static __attribute__((noinline)) void call_others(long n)
{
    CHECK(MPI_Sum(10, 1., 2., 3., 4., 5., 6., 7., 8., 9., n + .5) == 290 + 10 * n);
    CHECK(MPI_Sixteen(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, n) == 1240 + 16 * n);
    CHECK(MPI_Third(n + 1.0L) == (n + 1.0L) / 3);
    struct triple turned = MPI_Rotate((struct triple){n, 2, 3});
    CHECK(turned.a == 2 && turned.b == 3 && turned.c == n);
    CHECK(MPI_Chosen(n) == n + 1);
}

static __attribute__((noinline)) void call_lower(void (*call)(long), long n)
{
    char *volatile gap = alloca(16 * n + 1);
    *gap = 0;
    call(n);
}

int main(void)
{
    /* Alone and first, since the recorder probes each page only once. */
    for (long n = 0; n < 521; n++)
        call_lower(call_with_errno, n);
    for (long n = 0; n < 521; n++)
        call_lower(call_others, n);
    return 0;
}

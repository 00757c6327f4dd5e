/* A library whose calls are hard to unwind and never return or, with CALL defined, its caller. */
#include "handshake.h"

#ifdef CALL

void CALL(void);

int main(void)
{
    pause_at("ready");
    CALL(); /* the site */
    return 0;
}

#else

static volatile int forever = 1;

static __attribute__((noinline)) void nameless(void)
{
    while (forever)
        ;
}

void PMPI_Jump(void)
{
    nameless();
}

void PMPI_Deep(void)
{
    volatile char scratch[40000];
    /* The kernel's copy of a stack ends at the first page that has never been touched. */
    for (unsigned at = 0; at < sizeof scratch; at++)
        scratch[at] = 0;
    nameless();
    scratch[1] = scratch[0];
}

void MPI_Jump(void) __attribute__((alias("PMPI_Jump")));
void MPI_Deep(void) __attribute__((alias("PMPI_Deep")));

#endif

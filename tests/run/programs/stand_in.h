/* An MPI library that needs no launcher, and whose functions show what reaches them. */
#ifndef STAND_IN_H
#define STAND_IN_H

#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "line %d: %s\n", __LINE__, #condition);                                \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

struct triple {
    long a, b, c;
};

int MPI_Init(int *argc, char ***argv);
int MPI_Finalize(void);
int MPI_Barrier(int comm);
int PMPI_Barrier(int comm);
/* Calls `callback` from inside the library. */
int MPI_Visit(void (*callback)(void));
/* The sum of each argument times its position. */
long MPI_Sixteen(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j,
                 long k, long l, long m, long n, long o, long p);
double MPI_Sum(int count, ...);
long double MPI_Third(long double value);
struct triple MPI_Rotate(struct triple value);
/* Returns errno, and sets it. */
int MPI_Swap_errno(int value);
/* Chosen by an IFUNC resolver. Returns its argument plus one. */
int MPI_Chosen(int value);
/* A datatype's handle is its size. */
int MPI_Sendrecv(const void *out, int count, int type, int dest, int tag, void *in, int room,
                 int in_type, int source, int in_tag, int comm, void *status);

#endif

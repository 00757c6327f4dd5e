/* The functions that the tests wrap. */
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

extern int subject_data;
extern __thread int subject_thread_data;

int subject_add(int a, int b);
int subject_negate(int value);
extern int (*subject_table[2])(int); /* NULL and subject_negate */
int subject_indirect(int value);     /* an IFUNC that triples */
int subject_swap_errno(int value);
int subject_call(int (*callback)(int), int value);
double subject_sum(int count, ...);
double subject_thirteen(void *, int, int, int, int, int, int, int, int, int, int, int, void *);

/* Whether its 38 arguments count up from 1. */
int subject_counts_up(long, long, long, long, long, long, long, long, long, long, long, long, long,
                      long, long, long, long, long, long, long, long, long, long, long, long, long,
                      long, long, long, long, long, long, long, long, long, long, long, long);

/* Each adds 1 through subject_add, from a library of its own. */
int first_caller(int value);
int second_caller(int value);

/* Version 1 returns 1, and version 2, the default, returns 2. */
int versioned(void);
int call_old_version(void);
int call_without_version(void);

/* dlopen and dlsym, from a library whose RUNPATH is $ORIGIN/private. */
void *opener_open(const char *path);
void *opener_find(void *handle, const char *name);

#ifdef __cplusplus
}
#endif

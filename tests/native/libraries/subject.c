#include "subject.h"

#include <errno.h>
#include <stdarg.h>

int (*subject_table[2])(int) = {0, subject_negate};
int subject_data = 17;
__thread int subject_thread_data = 19;

int subject_add(int a, int b)
{
    return a + b;
}

int subject_negate(int value)
{
    return -value;
}

static int triple(int value)
{
    return 3 * value;
}

static int (*choose(void))(int)
{
    return triple;
}

int subject_indirect(int value) __attribute__((ifunc("choose")));

int subject_swap_errno(int value)
{
    int old = errno;
    errno = value;
    return old;
}

int subject_call(int (*callback)(int), int value)
{
    return callback(value) + 1;
}

double subject_sum(int count, ...)
{
    va_list values;
    va_start(values, count);
    double sum = 0;
    while (count--)
        sum += va_arg(values, double);
    va_end(values);
    return sum;
}

double subject_thirteen(void *first, int a, int b, int c, int d, int e, int f, int g, int h, int i,
                        int j, int k, void *last)
{
    int values[] = {a, b, c, d, e, f, g, h, i, j, k};
    double result = first == (void *)1 && last == (void *)-1;
    for (int n = 0; n < 11; n++)
        result = result / 3 + values[n];
    return result;
}

int subject_counts_up(long a1, long a2, long a3, long a4, long a5, long a6, long a7, long a8,
                      long a9, long a10, long a11, long a12, long a13, long a14, long a15, long a16,
                      long a17, long a18, long a19, long a20, long a21, long a22, long a23,
                      long a24, long a25, long a26, long a27, long a28, long a29, long a30,
                      long a31, long a32, long a33, long a34, long a35, long a36, long a37,
                      long a38)
{
    long values[] = {a1,  a2,  a3,  a4,  a5,  a6,  a7,  a8,  a9,  a10, a11, a12, a13,
                     a14, a15, a16, a17, a18, a19, a20, a21, a22, a23, a24, a25, a26,
                     a27, a28, a29, a30, a31, a32, a33, a34, a35, a36, a37, a38};
    for (int i = 0; i < 38; i++)
        if (values[i] != i + 1)
            return 0;
    return 1;
}

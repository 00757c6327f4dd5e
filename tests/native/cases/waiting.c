/* Waits inside a hooked call, for a debugger to look at. */
#include "case.h"

#include <sys/prctl.h>
#include <unistd.h>

static int wait_for_ever(int value)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    fputs("ready\n", stderr);
    while (value)
        pause();
    return value;
}

CASE(wait_in_a_hooked_call)
{
    count_calls("subject_call");
    subject_call(wait_for_ever, 1);
}

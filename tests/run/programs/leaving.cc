// Leaves calls by exception and by longjmp, and takes a backtrace through one.
extern "C" {
#include "stand_in.h"
}

#include <csetjmp>
#include <execinfo.h>

static jmp_buf recovery;
static void *in_main;

static void look_for_main()
{
    void *frames[16];
    bool found = false;
    for (int count = backtrace(frames, 16); count--;)
        found |= frames[count] == in_main;
    CHECK(found);
}

static __attribute__((noinline)) void visit_from_main()
{
    in_main = __builtin_return_address(0);
    CHECK(MPI_Visit(look_for_main) == 0);
}

int main()
{
    int caught = 0;
    for (int i = 0; i < 13; i++) {
        try {
            MPI_Visit([] { throw 7; });
        } catch (int thrown) {
            caught += thrown;
        }
    }
    CHECK(caught == 7 * 13);
    for (volatile int i = 0; i < 5; i++)
        if (setjmp(recovery) == 0)
            MPI_Visit([] { longjmp(recovery, 1); });
    visit_from_main();
    return MPI_Finalize();
}

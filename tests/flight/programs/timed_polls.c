/*
 * timed_polls CALLS PERIOD CALL_NS GAP_NS: polls of 300 ns, but for one in each period, which takes
 * CALL_NS and fails, and is followed by a gap and a barrier. Prints the seconds spent in polls.
 */
#include "../../../native/recorder/arch.h"
#include "handshake.h"

extern uint64_t ticks_in_polls;
uint64_t spin(uint64_t ticks);
int MPI_Iprobe(int ticks, int result, int comm, int *flag, void *status);
int MPI_Barrier(int comm);

int main(int argc, char **argv)
{
    double started = now();
    uint64_t first = arch_counter();
    while (now() < started + 0.01)
        continue;
    double rate = (arch_counter() - first) / (now() - started) / 1e9;
    int calls = atoi(argv[1]), period = atoi(argv[2]), flag;
    int ticks[] = {300 * rate, atoi(argv[3]) * rate}, gap = atoi(argv[4]) * rate;
    started = now();
    first = arch_counter();
    for (int i = 1; i <= calls; i++) {
        int is_rare = i % period == 0;
        MPI_Iprobe(ticks[is_rare], is_rare, 0, &flag, NULL);
        if (is_rare) {
            spin(gap);
            MPI_Barrier(0);
        }
    }
    printf("%f\n", ticks_in_polls * (now() - started) / (arch_counter() - first));
    return 0;
}

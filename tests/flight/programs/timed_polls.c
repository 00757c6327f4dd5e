/*
 * timed_polls CALLS PERIOD CALL_NS GAP_NS: polls of 800 ns, but for one in each period, which takes
 * CALL_NS and fails, and is followed by a gap and a barrier. Prints the seconds spent in polls.
 */
#include "../../../native/recorder/arch.h"
#include "handshake.h"

extern uint64_t ticks_in_polls;
uint64_t spin(uint64_t ticks);
int MPI_Iprobe(int ticks, int result, int comm, int *flag, void *status);
int bare_poll(int ticks, int result, int comm, int *flag, void *status);
int MPI_Barrier(int comm);

/* The ticks of a poll that lie outside its own readings, which differ between processors. */
static double edge_ticks(int ticks)
{
    enum { ROUNDS = 100, CALLS = 200 };
    double sum = 0;
    int flag, kept = 0;
    while (kept < ROUNDS) {
        uint64_t inside = ticks_in_polls, first = arch_counter();
        for (int i = 0; i < CALLS; i++)
            bare_poll(ticks, 0, 0, &flag, NULL);
        double edge = (double)(arch_counter() - first - (ticks_in_polls - inside)) / CALLS;
        ticks_in_polls = inside;
        /* Or the round was interrupted. */
        if (edge < ticks / 3)
            sum += edge, kept++;
    }
    return sum / ROUNDS;
}

int main(int argc, char **argv)
{
    double started = now();
    uint64_t first = arch_counter();
    while (now() < started + 0.01)
        continue;
    double rate = (arch_counter() - first) / (now() - started) / 1e9;
    int calls = atoi(argv[1]), period = atoi(argv[2]), flag;
    int ticks[] = {800 * rate, atoi(argv[3]) * rate}, gap = atoi(argv[4]) * rate;
    double edge = edge_ticks(ticks[0]);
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
    double tick_seconds = (now() - started) / (arch_counter() - first);
    edge = (edge + edge_ticks(ticks[0])) / 2;
    printf("%f\n", (ticks_in_polls + edge * calls) * tick_seconds);
    return 0;
}

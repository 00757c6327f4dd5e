/* Five phases reach MPI through one wrapper. In each, rank 1 is busy and rank 0 waits for it.
 * Every rank tells the seconds that its own timers saw in each phase's work and in its wait.
 * The argument is the number of steps, of about 20 ms each. */
#include "handshake.h"

#include <mpi.h>

#define APART __attribute__((noinline))

enum { DYNAMICS, RADIATION, CHEMISTRY, REFINE, OUTPUT, PHASES };
enum { ARRAY_LENGTH = 1 << 17, LEVELS = 700 };

static const char *const names[] = {"dynamics", "radiation", "chemistry", "refine", "output"};
static const double milliseconds[] = {2, 7, 4, 3, 4};
static double work[PHASES], wait[PHASES];
static int rank;
static volatile double sink;

static APART void global_sum(int phase)
{
    double one = 1, sum, started = now();
    MPI_Allreduce(&one, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); /* SITE */
    wait[phase] += now() - started;
}

static APART void compute(int phase)
{
    double started = now(), seconds = rank * milliseconds[phase] * (0.5 + drand48()) / 1000;
    if (phase == OUTPUT)
        usleep((useconds_t)(seconds * 1e6));
    while (now() < started + seconds)
        for (int i = 0; i < 1000; i++)
            sink += i;
    work[phase] += now() - started;
}

static APART void dynamics(void)
{
    compute(DYNAMICS);
    global_sum(DYNAMICS);
}

static APART void radiation(void)
{
    compute(RADIATION);
    global_sum(RADIATION);
}

/* Its caller lies a megabyte up the stack, behind pages that were never touched. */
static APART void chemistry(int length)
{
    volatile double species[length];
    species[0] = 1;
    compute(CHEMISTRY);
    global_sum(CHEMISTRY);
    sink += species[0];
}

static APART void refine(int level)
{
    if (level) {
        refine(level - 1);
    } else {
        compute(REFINE);
        global_sum(REFINE);
    }
    sink += level;
}

static APART void output(void)
{
    compute(OUTPUT);
    global_sum(OUTPUT);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pause_at("ready");
    for (int step = atoi(argv[1]); step > 0; step--) {
        dynamics();
        radiation();
        chemistry(ARRAY_LENGTH + step % 2);
        refine(LEVELS + step % 7);
        output();
    }
    for (int phase = 0; phase < PHASES; phase++) {
        char name[32];
        snprintf(name, sizeof name, "%s-work", names[phase]);
        tell(name, work[phase]);
        snprintf(name, sizeof name, "%s-wait", names[phase]);
        tell(name, wait[phase]);
    }
    pause_at("done");
    MPI_Finalize();
}

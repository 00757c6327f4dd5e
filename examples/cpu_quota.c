/* SPDX-License-Identifier: Apache-2.0 */
/* A healthy job, to be given less CPU time than it has ranks:
 *
 *     systemd-run --scope -p CPUQuota=50% mpirun -n 2 ./cpu_quota
 */
#include "steps.h"

static void step(void)
{
    relax(5000000);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    return run_steps(argc, argv, step);
}

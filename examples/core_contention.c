/* SPDX-License-Identifier: Apache-2.0 */
/* The same healthy job, started twice. Open MPI binds both copies to the same cores:
 *
 *     mpirun -n 2 ./core_contention & mpirun -n 2 ./core_contention
 */
#include "cpu_quota.c"

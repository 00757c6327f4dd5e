/* SPDX-License-Identifier: Apache-2.0 */
/* Adds the stack, and the C++ exception, to a failure that a rank has just noted. */
#ifndef MPITRACE_SAMPLER_FAILURES_H
#define MPITRACE_SAMPLER_FAILURES_H

#include "rank.h"

/* For as long as the rank's thread waits for it. */
void failures_collect(struct rank *rank);

#endif

/* SPDX-License-Identifier: Apache-2.0 */
/* Gives threads their logs in the flight recorder. */
#ifndef MPITRACE_FLIGHT_LOG_H
#define MPITRACE_FLIGHT_LOG_H

#include <stdint.h>

#pragma GCC visibility push(hidden)

/* Under the recorder's mutex, for the thread that has just taken the record with this index. */
void mpitrace_claim_log(uint64_t thread_index);

#pragma GCC visibility pop
#endif

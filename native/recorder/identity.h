/* SPDX-License-Identifier: Apache-2.0 */
#ifndef MPITRACE_RECORDER_IDENTITY_H
#define MPITRACE_RECORDER_IDENTITY_H

#include "mpitrace_table.h"

/* Fills in what a reader would ask of /proc, were it on this node while the rank lived. */
void mpitrace_describe_process(struct mpitrace_table *table);

#endif

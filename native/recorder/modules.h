/* SPDX-License-Identifier: Apache-2.0 */
#ifndef MPITRACE_RECORDER_MODULES_H
#define MPITRACE_RECORDER_MODULES_H

#include <stdint.h>

/*
 * Lists the file that holds `address` in the table, so that sites can be named after the rank ends.
 */
void mpitrace_note_module(uintptr_t address);

#endif

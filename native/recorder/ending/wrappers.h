/* SPDX-License-Identifier: Apache-2.0 */
/* Wraps the functions of other libraries by which a rank ends, or sets what a signal does. */
#ifndef MPITRACE_RECORDER_WRAPPERS_H
#define MPITRACE_RECORDER_WRAPPERS_H

/* At the first MPI call, so that a process which makes none is left alone. */
__attribute__((visibility("hidden"))) void mpitrace_wrap_endings(void);

#endif

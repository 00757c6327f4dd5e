/* SPDX-License-Identifier: Apache-2.0 */
/* Records the exception that ends a Python rank. It is freed before mpi4py calls MPI_Finalize. */
#ifndef MPITRACE_PYTHON_EXCEPTION_H
#define MPITRACE_PYTHON_EXCEPTION_H

#include "interpose.h"

#pragma GCC visibility push(hidden)

/* For each object that the process loads, and unloads. */
void mpitrace_python_loaded(const struct interpose_object *loaded);
void mpitrace_python_unloaded(const struct interpose_object *unloaded);

/* Does nothing unless an interpreter is running. The caller need not hold its lock. */
void mpitrace_watch_python(void);

#pragma GCC visibility pop
#endif

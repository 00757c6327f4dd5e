/* SPDX-License-Identifier: Apache-2.0 */
/* Kernel helpers by their fixed numbers, since an old BCC may not know a new kernel's. */
#ifndef MPITRACE_HELPERS_H
#define MPITRACE_HELPERS_H

/* Variables, which the compiler folds away: BCC 0.18 aborts on a call to a bare number. */
static u64 (*const attach_cookie)(void *) = (void *)174;
/* bpf_probe_read_user, or before it bpf_probe_read, which would read the kernel's memory too. */
static long (*const read_user)(void *, u32, const void *) = (void *)(HAS_READ_USER ? 112 : 4);

#define COMPILER_BARRIER() __asm__ volatile("" ::: "memory")
/* The compiler forgets what it knew of the value, and so keeps it, and checks on it, as written. */
#define OPAQUE(variable) __asm__ volatile("" : "+r"(variable))

#endif

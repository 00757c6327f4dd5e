/* SPDX-License-Identifier: Apache-2.0 */
/* Kernel helpers by their fixed numbers, since an old BCC may not know a new kernel's. */
#ifndef MPITRACE_HELPERS_H
#define MPITRACE_HELPERS_H

#define attach_cookie ((u64(*)(void *))174)
#define READ_USER ((long (*)(void *, u32, const void *))112)

#define COMPILER_BARRIER() __asm__ volatile("" ::: "memory")

#endif

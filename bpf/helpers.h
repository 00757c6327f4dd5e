/* SPDX-License-Identifier: Apache-2.0 */
/* Kernel helpers, by number since an old BCC may not know them, and what builds on them. */
#ifndef MPITRACE_HELPERS_H
#define MPITRACE_HELPERS_H

/* Variables, which the compiler folds away: BCC 0.18 aborts on a call to a bare number. */
static u64 (*const attach_cookie)(void *) = (void *)174;
/* bpf_probe_read_user, or before it bpf_probe_read, which would read the kernel's memory too. */
static long (*const read_user)(void *, u32, const void *) = (void *)(HAS_READ_USER ? 112 : 4);

#define COMPILER_BARRIER() __asm__ volatile("" ::: "memory")
/* The compiler forgets what it knew of the value, and so keeps it, and checks on it, as written. */
#define OPAQUE(variable) __asm__ volatile("" : "+r"(variable))
#define ADD(counter, amount) __sync_fetch_and_add(&(counter), amount)

/* The process chooses the address, and may aim it at the kernel. */
static __always_inline bool read_user_safely(void *copy, u32 bytes, u64 address)
{
    return (HAS_READ_USER || (s64)address > 0) && read_user(copy, bytes, (void *)address) == 0;
}

/* 0 if it cannot be read. */
static __always_inline u64 user_word(u64 address)
{
    u64 word = 0;
    read_user_safely(&word, sizeof word, address);
    return word;
}

/* Without branches, each of which would double the paths that an old verifier walks. */
static __always_inline u64 log2_of(u64 number)
{
    u64 exponent = 0;
#pragma unroll
    for (u32 shift = 32; shift > 0; shift /= 2) {
        u64 negated = -(number >> shift);
        OPAQUE(negated);
        u64 step = (negated >> 63) * shift;
        number >>= step;
        exponent += step;
    }
    /* A mask is the one bound on an index that every verifier follows. */
    OPAQUE(exponent);
    return exponent & 63;
}

static __always_inline u64 bucket_of(u64 nanoseconds)
{
    u64 bucket = log2_of(nanoseconds);
    return bucket < MPITRACE_BUCKETS ? bucket : MPITRACE_BUCKETS - 1;
}

#endif

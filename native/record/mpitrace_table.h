/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The table that the native recorder keeps for one rank: a header, a directory of sections, and
 * the sections, each an array of elements of one kind.
 *
 * A live table is the sparse file /dev/shm/mpitrace.UID.RUN.ID, mode 0600, on which the rank holds
 * an exclusive flock for as long as it lives. `mpitrace run` holds one on the empty table
 * /dev/shm/mpitrace.UID.RUN while it collects that run's tables. Both get a size only once locked.
 * A saved table, in the profile folder, adds ".table" to the name and leaves out the gaps.
 * A node's file, which its saver writes, ends in ".tables" and holds a copy of each rank's table.
 *
 * Sections only grow, and an element is filled before it is counted. Text ends at the first zero.
 *
 * Recorder and reader may be of different releases, so the format is extended in two ways only,
 * neither of which changes the version:
 * - A new kind of section, in sections.def. A reader skips kinds that it does not know.
 * - New members at the end of an element, in which zero means "not recorded". A reader cuts off
 *   longer elements, and pads shorter ones with zeros.
 * Any other change needs a new version. The header stays as it is in all versions.
 *
 * Python reads this file: keep to the style of mpitrace_record.h.
 */
#ifndef MPITRACE_TABLE_H
#define MPITRACE_TABLE_H

#include "mpitrace_ending.h"
#include "mpitrace_flight.h"
#include "mpitrace_paths.h"
#include "mpitrace_phases.h"
#include "mpitrace_record.h"
#include "mpitrace_surroundings.h"

#define MPITRACE_TABLE_MAGIC 0x656c62617469706d
#define MPITRACE_TABLE_VERSION 2

/* The directory follows the header, and always has this many entries, in any order. */
#define MPITRACE_MAX_SECTIONS 32
/* The most that a table may take, not counting its gaps. */
#define MPITRACE_MAX_TABLE_BYTES 0x4000000

/* Version 1 has no directory. Its header lists the kinds from 1 up to this. */
#define MPITRACE_VERSION_1_SECTIONS 7

#define MPITRACE_MAX_FUNCTIONS 4096
#define MPITRACE_MAX_MODULES 256
#define MPITRACE_MAX_THREADS 1024
#define MPITRACE_MAX_SITES 32768
/* Past this many sites, calls from new places are counted without their place. */
#define MPITRACE_MAX_PLACED_SITES 8192
#define MPITRACE_MAX_PEERS 131072
#define MPITRACE_MAX_TRANSFERS 62
#define MPITRACE_MAX_EXCEPTIONS 4
#define MPITRACE_EXCEPTION_FRAMES 24
#define MPITRACE_MAX_INVOCATION_PIECES 768

/* Timestamps are the processor's counter; without this flag, CLOCK_MONOTONIC nanoseconds. */
#define MPITRACE_TABLE_COUNTER_CLOCK 1
/* /dev/shm could not hold the table, so it was never readable while the rank ran. */
#define MPITRACE_TABLE_PRIVATE 2
/* Some MPI functions were past a limit and have no hook. */
#define MPITRACE_TABLE_UNHOOKED 4
/* Only the functions that the user chose are recorded. */
#define MPITRACE_TABLE_CHOSEN 8
/* Arguments are read, as for --messages. */
#define MPITRACE_TABLE_MESSAGES 16
/* If the rank is killed, the table stays in /dev/shm for its owner to report on. */
#define MPITRACE_TABLE_KEPT 32

/*
 * A site's histogram lacks the latest call that returned. That call's bucket, plus one, is the
 * site's flags divided by this.
 */
#define MPITRACE_SITE_LATEST 0x10000

/* An entry of the directory. */
struct mpitrace_section {
    uint32_t kind;         /* 0 in an unused entry; no other occurs twice */
    uint32_t element_size; /* a multiple of 8 */
    uint64_t offset;       /* from the start of the file */
    uint64_t count;
};

struct mpitrace_version_1_section {
    uint64_t offset;
    uint64_t count;
};

/* One moment on both clocks. */
struct mpitrace_table_moment {
    uint64_t timestamp;
    uint64_t unix_ns;
};

struct mpitrace_table_function {
    uint8_t name[96]; /* the C name */
};

/* A loaded file that holds a call site, or the MPI library, which comes first. */
struct mpitrace_table_module {
    uint64_t start;
    uint64_t end;
    uint64_t bias; /* an address in memory, less the same address in the file's own terms */
    uint64_t size; /* with the next, tells a file that has been rebuilt since */
    uint64_t modified_seconds;
    uint8_t path[984];
};

/* Serves one thread at a time. Padded so that no two share a cache line. */
struct mpitrace_table_thread {
    struct mpitrace_thread record;
    uint8_t padding[112];
};

/* In a transfer's `peer`: a flag, and two values that are not world ranks. */
#define MPITRACE_TRANSFER_SEND 0x80000000
#define MPITRACE_PEER_ANY 0x7ffffffe
#define MPITRACE_PEER_UNKNOWN 0x7fffffff

struct mpitrace_transfer {
    uint32_t peer;
    int32_t tag; /* negative for any */
};

/* What one thread's outermost call waits for, if that call has this `entered_at`. */
struct mpitrace_table_waits {
    uint64_t count;
    struct mpitrace_transfer transfers[MPITRACE_MAX_TRANSFERS];
    uint64_t entered_at; /* 0 while the rest is being written */
};

/* An uncaught Python exception. `frames` is a ring, which was filled from the outermost inwards. */
struct mpitrace_exception {
    uint8_t type[120];
    uint8_t text[512];
    uint64_t depth;
    struct mpitrace_python_place frames[MPITRACE_EXCEPTION_FRAMES];
};

/*
 * A piece of one text: NAME=value and a zero for each of speed_variables.def that is set, another
 * zero, and the start of /proc/PID/cmdline.
 */
struct mpitrace_text {
    uint8_t bytes[64];
};

struct mpitrace_table {
    uint64_t magic; /* written last */
    uint32_t version;
    uint32_t flags;
    uint64_t id; /* random */
    uint64_t pid;
    uint64_t uid;
    uint64_t start_ticks;   /* the process's start time, as in /proc/PID/stat */
    uint64_t tick_ns_q32;   /* nanoseconds per unit of a timestamp, times 2^32 */
    uint64_t clock_read_ps; /* what a timestamp takes, which is most of the cost of recording */
    uint64_t dropped_calls;
    uint64_t unplaced_messages; /* those that the section of peers lacks */
    struct mpitrace_table_moment started;
    struct mpitrace_table_moment saved; /* when the rank was last known to be alive, or zero */
    struct mpitrace_version_1_section version_1_sections[MPITRACE_VERSION_1_SECTIONS];
    uint8_t host[72];
    uint8_t command[136];
    uint8_t control_port[288]; /* from the arguments of Hydra's proxy */
    uint8_t unhooked[256];     /* the first few such names, a space after each */
    uint8_t environment[3072]; /* NAME=value and a zero, for each variable of launchers.toml */
};

#define MPITRACE_COPY_MAGIC 0x3179706f6369706d

/*
 * One rank in a node's file. A saved table is mostly zeros, so after this come a bit for each of
 * its 64-bit words, padded to a whole word, and then only the words that are not zero.
 */
struct mpitrace_table_copy {
    uint64_t magic;
    uint64_t id;
    uint64_t saved_timestamp;
    uint64_t is_running;
    uint64_t words;
    uint64_t nonzero_words;
};

#endif

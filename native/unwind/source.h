/* From an offset in an ELF file to functions, source files and lines. */
#ifndef MPITRACE_SOURCE_H
#define MPITRACE_SOURCE_H

#include "debug_file.h"

#include <stdbool.h>
#include <stdint.h>

enum { MAX_INLINED_FRAMES = 64, MAX_TAIL_CALLS = 4 };

struct source;

/* What is unknown is NULL or 0. The strings live until `source_close`. */
struct source_frame {
    const char *function; /* still mangled */
    const char *file;
    int line;
    bool is_wrapper; /* it is small, makes a call or two, and is called from several lines */
};

/* Takes `fd` over. Never NULL: a file that is not ELF just has no frames. It opens no file itself,
 * and without `find` it reads no debug information. */
struct source *source_open(int fd, debug_file_finder *find);
void source_close(struct source *source);

/* Whether it is a program whose `main` has lines. */
bool source_main_has_lines(const struct source *source);

/* Gives the inlined functions at `offset`, innermost first, and then their host, and returns how
 * many. A function's first byte stands for the function as a whole. */
int source_find(struct source *source, uint64_t offset,
                struct source_frame frames[static MAX_INLINED_FRAMES]);

/* If the call whose last byte is at `offset` goes to a function that can leave by a jump, gives an
 * offset in that jump, then in its target's, and so on, and returns how many. For a function with
 * several such jumps it gives the first byte, and stops. */
int source_tail_calls(const struct source *source, uint64_t offset,
                      uint64_t jumps[static MAX_TAIL_CALLS]);

#endif

/* From an offset in an ELF file to a function, a source file and a line. */
#ifndef MPITRACE_SOURCE_H
#define MPITRACE_SOURCE_H

#include <stdbool.h>
#include <stdint.h>

struct source;

/* What is unknown is NULL or 0. The strings live until `source_close`. */
struct source_place {
    const char *function; /* still mangled */
    const char *file;
    int line;
};

/* Takes `fd` over. Never NULL: a file that is not ELF just has no places. The only other files
 * opened are regular ones below /usr/lib/debug, and none without `with_lines`. */
struct source *source_open(int fd, bool with_lines);
void source_close(struct source *source);

/* A function's first byte stands for the function as a whole. Any other offset gives the innermost
 * inlined function that is not from a system header. */
struct source_place source_find(struct source *source, uint64_t offset);

#endif

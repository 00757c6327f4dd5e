/* Finds calls in a file's code by their bytes, without decoding what lies between them. So it can
 * see one that is not there, and its answers serve only to choose which frame to show first. */
#ifndef MPITRACE_CALL_SCAN_H
#define MPITRACE_CALL_SCAN_H

#include <gelf.h>
#include <stdbool.h>
#include <stdint.h>

/* How many calls the code between two addresses makes. */
int calls_between(Elf *elf, uint64_t start, uint64_t end);

/* Gives the addresses of at most `room` calls and jumps to `target`, and returns how many. */
int calls_to(Elf *elf, uint64_t target, uint64_t *callers, int room);

/* Whether a direct call ends with the byte at `last`. */
bool call_ending_at(Elf *elf, uint64_t last, uint64_t *target);

/* Finds the first jump from `*address` on that leaves the code between `start` and `end`. */
bool next_jump_out(Elf *elf, uint64_t start, uint64_t end, uint64_t *address, uint64_t *target);

#endif

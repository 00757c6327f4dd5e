/* Turns an instruction of a Python code object into a function, a file and a line. */
#ifndef MPITRACE_PYTHON_CODE_H
#define MPITRACE_PYTHON_CODE_H

#include "python_layout.h"

/* The texts are UTF-8. */
struct python_place {
    char *function, *file;
    int line; /* 0 if the instruction has none */
};

struct python_instruction {
    uint64_t key;
    uint32_t place;    /* an index into `places`, from 1 */
    int first_line;    /* of its code object; 0 for the interpreter's own glue */
    bool is_anonymous; /* the body of a comprehension or a generator expression */
    bool can_yield;    /* its frame has no caller while it is suspended */
    bool calls_mpi;    /* for the caller to set */
};

/* All that one process was seen to run. It only grows, up to a limit. */
struct python_code {
    struct python_place *places;
    uint32_t place_count, instruction_count;
    struct python_instruction *instructions;
};

void python_code_init(struct python_code *code);
void python_code_deinit(struct python_code *code);

/* `object` is a copy of the start of a code object, and `offset` counts bytes of bytecode. NULL if
 * it cannot be read, or there is no more room. The result lasts as long as `code`. */
struct python_instruction *python_code_find(struct python_code *code,
                                            const struct python_layout *layout,
                                            const struct process *process,
                                            const unsigned char *object, int64_t offset);

/* A field of a copied object. */
uint64_t python_word(const unsigned char *object, uint64_t offset);

#endif

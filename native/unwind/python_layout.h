/* Where a CPython interpreter keeps the few things that make up a stack. */
#ifndef MPITRACE_PYTHON_LAYOUT_H
#define MPITRACE_PYTHON_LAYOUT_H

#include "process.h"

/* No field of a frame, a code object or a string lies further in than this. */
enum { PYTHON_OBJECT_BYTES = 256 };

/* The members of the inner structures are offsets in bytes. */
struct python_layout {
    int minor;             /* of the version; 0 for an interpreter that is not understood */
    unsigned header_bytes; /* of any object; its type is the last word */
    uint64_t first_interpreter, code_type; /* the addresses of a pointer, and of the type */
    struct {
        uint64_t next, first_thread;
    } interpreter;
    struct {
        uint64_t next, frame, id; /* before 3.11, the ID is a pthread_t */
    } thread;
    struct {
        uint64_t previous, code, instruction, owner;
        uint64_t copy_index; /* with `code.copies`, where each thread has its own bytecode */
    } frame;
    struct {
        uint64_t file, name, lines, first_line, bytecode, copies;
    } code;
    uint64_t evaluate; /* where the function that runs bytecode starts, in the file */
};

/* Whether the file holds an interpreter. If so, it fills in `layout`. */
bool python_layout_find(struct python_layout *layout, const struct process *process,
                        const struct mapping *mapping);

#endif

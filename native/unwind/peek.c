#include "peek.h"

#include "process.h"

#include <stdlib.h>
#include <string.h>

bool peek(pid_t pid, pid_t tid, struct capture *capture, struct blocked_call *call,
          unsigned char *buffer, size_t bytes)
{
    char before[256];
    char after[sizeof before];
    if (!thread_file(pid, tid, "syscall", before, sizeof before) || before[0] == 'r')
        return false;
    char *field;
    struct blocked_call seen = {.number = strtol(before, &field, 10)};
    for (int i = 0; seen.number >= 0 && i < SYSCALL_ARGUMENTS; i++)
        seen.arguments[i] = strtoull(field, &field, 16);
    *capture = (struct capture){0};
    register_set(&capture->registers, STACK_POINTER, strtoull(field, &field, 16));
    capture->registers.pc = strtoull(field, &field, 16);
    capture_copy_stack(capture, tid, buffer, bytes);
    if (!thread_file(pid, tid, "syscall", after, sizeof after) || strcmp(before, after) != 0)
        return false;
    *call = seen;
    return true;
}

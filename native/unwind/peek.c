#include "peek.h"

#include <stdlib.h>
#include <string.h>

enum { SHORT_COPY_BYTES = 12 * 1024, LONG_COPY_BYTES = 512 * 1024 };

/* Of the registers, /proc gives only the program counter and the stack pointer. */
static bool capture_sleeper(pid_t pid, pid_t tid, struct capture *capture,
                            struct blocked_call *call, size_t bytes)
{
    static unsigned char buffer[LONG_COPY_BYTES];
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

bool peek_capture(struct walk *walk, struct blocked_call *call, struct process *process, pid_t tid,
                  struct capture *capture)
{
    if (!capture_sleeper(process->pid, tid, capture, call, SHORT_COPY_BYTES))
        return false;
    walk_stack(walk, process, capture);
    if (walk->end != WALK_COMPLETE && capture->stack_bytes == SHORT_COPY_BYTES) {
        static struct live_stack live;
        live.tid = tid;
        live.reads = 0;
        if (capture_sleeper(process->pid, tid, capture, call, LONG_COPY_BYTES)) {
            capture->live = &live;
            capture->has_run_on = true;
            walk_stack(walk, process, capture);
        } else {
            capture->stack_bytes = 0; /* the copy may be of a later moment than the walk */
        }
    }
    return true;
}

bool peek(struct walk *walk, struct blocked_call *call, struct process *process, pid_t tid)
{
    struct capture capture;
    return peek_capture(walk, call, process, tid, &capture);
}

#include "call_frames.h"

#include "channel.h"
#include "confine.h"
#include "rule.h"

#include <inttypes.h>
#include <string.h>

enum { KEPT_FRAMES = 14, KEPT_BYTES = 32 * 1024, CALLER_BYTES = 2048, LINE_BYTES = 2048 };

struct call_frames {
    struct registers registers[KEPT_FRAMES];
    int count;
    size_t stack_bytes;
    unsigned char stack[];
};

static uint64_t stack_pointer(const struct registers *registers)
{
    return registers->value[STACK_POINTER];
}

/* A walk keeps no registers, so that sampling stays cheap. This takes its steps again, as far as
 * the frame `last`, and keeps the outermost. Returns how many it kept. */
static int restore(struct registers *kept, const struct walk *walk, const struct capture *capture,
                   int last)
{
    struct registers registers = capture->registers;
    int count = 0;
    for (int i = 0; i <= last; i++) {
        if (i > last - KEPT_FRAMES)
            kept[count++] = registers;
        if (i == last || !walk->frames[i].module)
            break;
        const struct rule *rule = rule_at(walk->frames[i].module, walk->frames[i].offset);
        if (rule_apply(rule, capture, &registers) != STEP_DONE)
            break;
    }
    return count;
}

struct call_frames *call_frames_keep(const struct walk *walk, const struct capture *capture)
{
    struct activity activity = walk_activity(walk);
    if (!activity.call)
        return NULL;
    struct registers registers[KEPT_FRAMES];
    int last = activity.program_frame >= 0 ? activity.program_frame : walk->count;
    int count = restore(registers, walk, capture, last);
    if (!count)
        return NULL;

    uint64_t bottom = stack_pointer(&capture->registers);
    uint64_t end = stack_pointer(&registers[count - 1]) - bottom + CALLER_BYTES;
    end = end < capture->stack_bytes ? end : capture->stack_bytes;
    for (int first = 0; first < count; first++) {
        uint64_t start = stack_pointer(&registers[first]) - bottom;
        if (start > end || end - start > KEPT_BYTES)
            continue;
        struct call_frames *frames = must_resize(NULL, sizeof *frames + end - start, 1);
        frames->count = count - first;
        frames->stack_bytes = end - start;
        memcpy(frames->registers, registers + first, (size_t)frames->count * sizeof *registers);
        memcpy(frames->stack, capture->stack + start, frames->stack_bytes);
        return frames;
    }
    return NULL;
}

static void print_bytes(const unsigned char *bytes, size_t count, pid_t pid)
{
    static const char digits[] = "0123456789abcdef";
    char text[2 * LINE_BYTES + 1];
    for (size_t i = 0; i < count; i++) {
        text[2 * i] = digits[bytes[i] >> 4];
        text[2 * i + 1] = digits[bytes[i] & 15];
    }
    text[2 * count] = '\0';
    channel_print("stack\t%d\t%s", pid, text);
    channel_end_line();
}

void call_frames_print(const struct call_frames *frames, pid_t pid)
{
    channel_print("registers\t%d\t", pid);
    for (int i = 0; i < frames->count; i++) {
        const struct registers *registers = &frames->registers[i];
        channel_print(" %" PRIu64, registers->pc);
        for (unsigned number = 0; number < REGISTER_COUNT; number++)
            if (register_is_known(registers, number))
                channel_print(",%u=%" PRIu64, number, registers->value[number]);
    }
    channel_end_line();
    for (size_t at = 0; at < frames->stack_bytes; at += LINE_BYTES) {
        size_t left = frames->stack_bytes - at;
        print_bytes(frames->stack + at, left < LINE_BYTES ? left : LINE_BYTES, pid);
    }
}

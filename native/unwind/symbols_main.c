/* mpitrace-symbols: names places in ELF files. Its requests are
 *
 *   open MODULE WITH_LINES   with the file; replies "opened MAIN_HAS_LINES"
 *   find MODULE OFFSET...    replies "frame OFFSET PLACE LINE IS_WRAPPER FUNCTION FILE" for each
 *                            frame, innermost first, or "closed" if the module must be opened.
 * PLACE is OFFSET, and then each of its tail calls (see source.h). drop MODULE
 *
 * It opens no file. Before "opened" it replies "need KIND BUILD_ID LINK" for each separate debug
 * file that it wants, and the next request brings the next candidate, or no file.
 */
#include "channel.h"
#include "confine.h"
#include "source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { OPEN_MODULES = 32, REQUEST_SECONDS = 20 };

char *__cxa_demangle(const char *mangled, char *buffer, size_t *length, int *status);

static struct slot {
    uint64_t module, last_used;
    struct source *source;
} slots[OPEN_MODULES];

static void vacate(struct slot *slot)
{
    if (slot->source)
        source_close(slot->source);
    *slot = (struct slot){0};
}

static struct slot *own_or_oldest_slot(uint64_t module)
{
    struct slot *oldest = slots;
    for (struct slot *slot = slots; slot < slots + OPEN_MODULES; slot++) {
        if (slot->source && slot->module == module)
            return slot;
        if (slot->last_used < oldest->last_used)
            oldest = slot;
    }
    return oldest;
}

static void print_frames(struct source *source, uint64_t offset, uint64_t place)
{
    struct source_frame frames[MAX_INLINED_FRAMES];
    int count = source_find(source, place, frames);
    for (const struct source_frame *frame = frames; frame < frames + count; frame++) {
        char *demangled = NULL;
        if (frame->function && !strncmp(frame->function, "_Z", 2))
            demangled = __cxa_demangle(frame->function, NULL, NULL, NULL);
        channel_print("frame\t%" PRIu64 "\t%" PRIu64 "\t%d\t%d", offset, place, frame->line,
                      frame->is_wrapper);
        channel_text(demangled ? demangled : frame->function);
        channel_text(frame->file);
        channel_end_line();
        free(demangled);
    }
}

static void print_address(struct source *source, uint64_t offset)
{
    uint64_t jumps[MAX_TAIL_CALLS];
    int count = source_tail_calls(source, offset, jumps);
    print_frames(source, offset, offset);
    for (int i = 0; i < count; i++)
        print_frames(source, offset, jumps[i]);
}

static int ask_for_file(const char *kind, const char *build_id, const char *link)
{
    int fd;
    channel_print("need\t%s\t%s", kind, build_id);
    channel_text(link);
    channel_end_line();
    channel_end_reply();
    channel_receive(&fd);
    return fd;
}

static void serve(char *request, int fd)
{
    static uint64_t requests;
    char *rest = request + strcspn(request, " ");
    uint64_t module = strtoull(rest, &rest, 10);
    struct slot *slot = own_or_oldest_slot(module);
    bool is_open = slot->source && slot->module == module;
    if (!strncmp(request, "open ", 5)) {
        bool with_lines = strtoul(rest, NULL, 10);
        vacate(slot);
        *slot =
            (struct slot){module, ++requests, source_open(fd, with_lines ? ask_for_file : NULL)};
        channel_print("opened\t%d\n", source_main_has_lines(slot->source));
    } else if (!is_open) {
        channel_print("closed\n");
    } else if (!strncmp(request, "drop ", 5)) {
        vacate(slot);
    } else {
        slot->last_used = ++requests;
        while (*rest == ' ')
            print_address(slot->source, strtoull(rest + 1, &rest, 10));
    }
}

int main(void)
{
    confine_init();
    confine_drop_root();
    int fd;
    for (char *request; (request = channel_receive(&fd));) {
        confine_time(REQUEST_SECONDS);
        serve(request, fd);
        confine_time(0);
        channel_end_reply();
    }
    return 0;
}

/* mpitrace-symbols: names places in ELF files. Its requests are
 *
 *   find MODULE WITH_LINES OFFSET...   with the file; replies "place OFFSET LINE FUNCTION FILE"
 *   drop MODULE
 */
#include "channel.h"
#include "confine.h"
#include "source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OPEN_MODULES = 8, REQUEST_SECONDS = 20 };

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

static void print_place(struct source *source, uint64_t offset)
{
    struct source_place place = source_find(source, offset);
    char *demangled = NULL;
    if (place.function && !strncmp(place.function, "_Z", 2))
        demangled = __cxa_demangle(place.function, NULL, NULL, NULL);
    channel_print("place\t%" PRIu64 "\t%d", offset, place.line);
    channel_text(demangled ? demangled : place.function);
    channel_text(place.file);
    channel_end_line();
    free(demangled);
}

static void serve(char *request, int fd)
{
    static uint64_t requests;
    char *rest = request + strcspn(request, " ");
    uint64_t module = strtoull(rest, &rest, 10);
    struct slot *slot = own_or_oldest_slot(module);
    bool is_open = slot->source && slot->module == module;
    if (!strncmp(request, "drop ", 5)) {
        if (is_open)
            vacate(slot);
        return;
    }
    bool with_lines = strtoul(rest, &rest, 10);
    if (is_open) {
        close(fd);
    } else {
        vacate(slot);
        *slot = (struct slot){.module = module, .source = source_open(fd, with_lines)};
    }
    slot->last_used = ++requests;
    while (*rest == ' ')
        print_place(slot->source, strtoull(rest + 1, &rest, 10));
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

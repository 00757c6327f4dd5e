/* All that the helpers of native/unwind do with a file, on any bytes. Those serve as a stack too.
 */
#include "rule.h"
#include "source.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PLACES = 96, STACK = 0x7000 };

static void unwind_from(struct module *module, uint64_t offset, const uint8_t *data, size_t size)
{
    uint64_t target;
    const char *name;
    struct capture capture = {.stack = data, .stack_bytes = size};
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        register_set(&capture.registers, number, STACK + (number == STACK_POINTER ? 0 : offset));
    struct registers registers = capture.registers;
    rule_apply(rule_at(module, offset), &capture, &registers);
    module_function_start(module, offset);
    module_call_before(module, offset, &target, &name);
    if (name && strlen(name) > NAME_MAX)
        abort();
}

static int no_file(const char *kind, const char *build_id, const char *link)
{
    if (strlen(kind) + strlen(build_id) + strlen(link) > 1 << 30)
        abort();
    return -1;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    elf_version(EV_CURRENT);
    int fd = memfd_create("input", 0);
    if (write(fd, data, size) != (ssize_t)size)
        abort();
    struct module *module = module_acquire(fd, size % 2 ? "libmpi.so" : "solver");
    struct source *source = source_open(fd, no_file);
    /* Around the starts of functions, where there is most to read, and all over the file. */
    for (size_t i = 0; module && i < PLACES; i++) {
        uint64_t offset = size * i / (PLACES - 1);
        if (i % 4 && module->start_count)
            elf_offset_of(module->elf, module->starts[i % module->start_count] + i / 4, &offset);
        unwind_from(module, offset, data, size);
        uint64_t jumps[MAX_TAIL_CALLS];
        source_tail_calls(source, offset, jumps);
        struct source_frame frames[MAX_INLINED_FRAMES];
        for (int at = source_find(source, offset, frames); at--;)
            if ((frames[at].function && strlen(frames[at].function) > 1 << 30) ||
                (frames[at].file && strlen(frames[at].file) > 1 << 30))
                abort();
    }
    source_close(source);
    if (module)
        module_release(module);
    return 0;
}

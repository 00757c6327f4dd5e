/* The reader of Python stacks, on a process whose memory is a small interpreter with the input
 * written over it, except where that has KEEP. The input's length chooses the version. */
#include "python.h"
#include "python_layout.c" /* for its tables */

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { TID = 77, FIRST_LINE = 41, BYTES = 2048, KEEP = 0xaa };
/* Addresses. _PyRuntime is at 0. */
enum { INTERPRETER = 512, THREAD = 600, C_FRAME = 800, FRAME = 816, SHIM = 928, CODE = 1040 };
enum { NAME = 1240, LINES = 1320, PTHREAD = 1280, TYPE = 2040 };

static unsigned char memory[BYTES];

static void put(uint64_t address, uint64_t word)
{
    memcpy(memory + address, &word, sizeof word);
}

static void publish(const struct python_layout *layout, const struct published *at)
{
    const uint64_t words[][2] = {
        {5, layout->first_interpreter},          {9, layout->interpreter.first_thread},
        {at->object, layout->header_bytes},      {at->thread + 2, layout->thread.next},
        {at->thread + 4, layout->thread.frame},  {at->thread_id, layout->thread.id},
        {at->frame + 1, layout->frame.previous}, {at->frame + 3, layout->frame.instruction},
        {at->frame + 5, layout->frame.owner},    {at->code + 1, layout->code.file},
        {at->code + 3, layout->code.name},       {at->code + 4, layout->code.lines},
        {at->code + 5, layout->code.first_line}, {at->code + 9, layout->code.bytecode},
    };
    memcpy(memory, "xdebugpy", 8);
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        put(8 * words[i][0], words[i][1]);
}

/* One thread, in the function "f" of the file "f". */
static void lay_out(const struct python_layout *layout, int minor)
{
    put(layout->first_interpreter, INTERPRETER);
    put(INTERPRETER + layout->interpreter.first_thread, THREAD);
    put(THREAD + layout->thread.id, minor < 11 ? PTHREAD : TID);
    put(PTHREAD + 208, TID);
    put(PTHREAD + 720, TID);
    put(THREAD + layout->thread.frame, minor == 11 || minor == 12 ? C_FRAME : FRAME);
    put(C_FRAME + (minor == 11 ? 8 : 0), FRAME);
    put(FRAME + layout->frame.previous, minor < 12 ? 0 : SHIM);
    put(FRAME + layout->frame.code, CODE);
    put(FRAME + layout->frame.instruction, minor < 11 ? 2 : CODE + layout->code.bytecode + 2);
    memory[FRAME + layout->frame.owner] = minor == 11;
    memory[SHIM + layout->frame.owner] = 3;
    put(CODE + 8, TYPE);
    put(CODE + layout->code.file, NAME);
    put(CODE + layout->code.name, NAME);
    put(CODE + layout->code.lines, LINES);
    put(CODE + layout->code.first_line, FIRST_LINE);
    put(NAME + 16, 1);
    put(NAME + 32, 0x64); /* compact ASCII */
    memory[NAME + (minor < 12 ? 48 : 40)] = 'f';
    put(LINES + 16, 64);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct python python;
    static struct python_stack stack;
    const int minor = OLDEST + (int)(size % (NEWEST - OLDEST + 1));
    const bool publishes = minor >= FIRST_TO_PUBLISH;
    python = (struct python){.layout = fixed[(publishes ? FIRST_TO_PUBLISH - 1 : minor) - OLDEST]};
    memset(memory, 0, sizeof memory);
    if (publishes) {
        python.layout.first_interpreter = 8;
        publish(&python.layout, &published[minor - FIRST_TO_PUBLISH]);
    }
    lay_out(&python.layout, minor);
    bool is_intact = true;
    for (size_t i = 0; i < size; i++) {
        if (data[i] != KEEP) {
            memory[i % BYTES] = data[i];
            is_intact = false;
        }
    }

    struct process process = {.memory = memfd_create("memory", 0), .python = &python};
    if (write(process.memory, memory, BYTES) != BYTES)
        abort();
    python_code_init(&python.code);
    bool is_read = !publishes || read_published(&python.layout, &process, 0, minor);
    python.layout.code_type = TYPE;
    is_read = is_read && python_read(&stack, &process, TID);
    if (is_intact && !(is_read && python.code.places[1].line == FIRST_LINE))
        abort();
    for (int i = 0; is_read && i < stack.count; i++) {
        const struct python_place *place = &python.code.places[stack.frames[i].instruction->place];
        if (place->line < 0 || strlen(place->function) > 1600 || strlen(place->file) > 1600)
            abort();
    }
    python_code_deinit(&python.code);
    close(process.memory);
    return 0;
}

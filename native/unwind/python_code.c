#include "python_code.h"

#include "confine.h"

#include <stdlib.h>
#include <string.h>

enum { SLOTS = 1 << 14, MAX_INSTRUCTIONS = SLOTS / 4 * 3, MAX_PLACES = 4096 };
enum { TEXT_CHARACTERS = 400, TEXT_BYTES = 4 * TEXT_CHARACTERS + 1, TABLE_BYTES = 1 << 18 };
/* Of a generator, a coroutine, and an asynchronous generator. */
enum { YIELDING_FLAGS = 0x20 | 0x80 | 0x200 };

uint64_t python_word(const unsigned char *object, uint64_t offset)
{
    uint64_t word;
    memcpy(&word, object + offset, sizeof word);
    return word;
}

void python_code_init(struct python_code *code)
{
    *code = (struct python_code){.places = must_allocate(MAX_PLACES * sizeof *code->places),
                                 .place_count = 1,
                                 .instructions = must_allocate(SLOTS * sizeof *code->instructions)};
}

void python_code_deinit(struct python_code *code)
{
    for (uint32_t i = 0; i < code->place_count; i++) {
        free(code->places[i].function);
        free(code->places[i].file);
    }
    free(code->places);
    free(code->instructions);
}

static char *put_utf8(char *out, uint32_t character)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int rest = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    *out++ = (char)(leads[rest] | character >> 6 * rest);
    while (rest--)
        *out++ = (char)(0x80 | (character >> 6 * rest & 0x3f));
    return out;
}

/* Of a long text it keeps the end, where a file's own name is. */
static bool read_text(char *text, const struct python_layout *layout, const struct process *process,
                      uint64_t address)
{
    enum { KIND = 7, COMPACT = 8, ASCII = 16 };
    unsigned char object[PYTHON_OBJECT_BYTES];
    unsigned char characters[4 * TEXT_CHARACTERS];
    size_t bytes = layout->header_bytes + 24;
    if (process_read(process, process->pid, address, object, bytes) != bytes)
        return false;
    uint64_t length = python_word(object, layout->header_bytes);
    uint64_t state =
        python_word(object, layout->header_bytes + 16) >> (layout->code.copies ? 8 : 2);
    size_t width = state & KIND;
    if (!(state & COMPACT) || (width != 1 && width != 2 && width != 4))
        return false;
    /* 3.12 dropped a pointer from all strings, and a length from those that are not ASCII. */
    address +=
        layout->minor < 12 ? bytes + (state & ASCII ? 8 : 32) : bytes + (state & ASCII ? 0 : 16);
    uint64_t skipped = length > TEXT_CHARACTERS ? length - TEXT_CHARACTERS : 0;
    bytes = (length - skipped) * width;
    if (process_read(process, process->pid, address + skipped * width, characters, bytes) != bytes)
        return false;
    for (size_t at = 0; at < bytes; at += width) {
        uint32_t character = 0;
        memcpy(&character, characters + at, width);
        text = put_utf8(text, character);
    }
    *text = '\0';
    return bytes > 0;
}

/* Before 3.11: pairs of a step in the bytecode and a step in lines. In 3.9 the second takes effect
 * after the first, and in 3.10 before it. */
static int64_t line_from_pairs(const unsigned char *table, size_t bytes, int64_t offset,
                               int64_t line, int minor)
{
    for (size_t at = 0; at + 1 < bytes && offset >= 0; at += 2) {
        int step = table[at + 1] - (table[at + 1] & 128) * 2;
        offset -= table[at];
        if (minor == 9 ? offset >= 0 : step != INT8_MIN)
            line += step;
    }
    return line;
}

static int64_t signed_varint(const unsigned char *at, const unsigned char *end)
{
    uint64_t value = 0;
    for (int shift = 0; at < end && shift < 32; shift += 6) {
        value |= (uint64_t)(*at & 63) << shift;
        if (!(*at++ & 64))
            break;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* From 3.11: entries, each of which starts with the only byte that has its top bit set. An
 * instruction without a line gets the one before it. */
static int64_t line_from_entries(const unsigned char *table, size_t bytes, int64_t offset,
                                 int64_t line)
{
    enum { SAME_LINE = 10, TWO_LINES_ON = 12, NO_COLUMNS = 13, LONG_FORM = 14 };
    for (const unsigned char *at = table; at < table + bytes && offset >= 0; at++) {
        if (!(*at & 128))
            continue;
        int form = *at >> 3 & 15;
        offset -= 2L * ((*at & 7) + 1);
        if (form == NO_COLUMNS || form == LONG_FORM)
            line += signed_varint(at + 1, table + bytes);
        else if (form >= SAME_LINE && form <= TWO_LINES_ON)
            line += form - SAME_LINE;
    }
    return line;
}

static int line_at(const struct python_layout *layout, const struct process *process,
                   uint64_t address, int64_t offset, int first_line)
{
    static unsigned char table[TABLE_BYTES];
    uint64_t bytes = UINT64_MAX;
    address += layout->header_bytes;
    process_read(process, process->pid, address, &bytes, sizeof bytes);
    if (bytes > sizeof table ||
        process_read(process, process->pid, address + 16, table, bytes) != bytes)
        return 0;
    int64_t line = layout->minor < 11
                       ? line_from_pairs(table, bytes, offset, first_line, layout->minor)
                       : line_from_entries(table, bytes, offset, first_line);
    return line > 0 && line <= INT_MAX ? (int)line : 0;
}

static char *copy_of(const char *text)
{
    size_t bytes = strlen(text) + 1;
    return memcpy(must_allocate(bytes), text, bytes);
}

/* 0 if there is no room. */
static uint32_t place_of(struct python_code *code, const char *function, const char *file, int line)
{
    uint32_t index = 1;
    for (; index < code->place_count; index++) {
        const struct python_place *place = &code->places[index];
        if (place->line == line && !strcmp(place->function, function) && !strcmp(place->file, file))
            return index;
    }
    if (index == MAX_PLACES)
        return 0;
    code->places[code->place_count++] =
        (struct python_place){copy_of(function), copy_of(file), line};
    return index;
}

static bool is_anonymous(const char *function)
{
    const char *name = strrchr(function, '<');
    return name && (!strcmp(name, "<genexpr>") || strstr(name, "comp>"));
}

struct python_instruction *python_code_find(struct python_code *code,
                                            const struct python_layout *layout,
                                            const struct process *process,
                                            const unsigned char *object, int64_t offset)
{
    /* A code object's own address says little, since another can take it once it is freed. */
    const uint64_t name = python_word(object, layout->code.name);
    const uint64_t file = python_word(object, layout->code.file);
    const uint64_t lines = python_word(object, layout->code.lines);
    const int first_line = (int)python_word(object, layout->code.first_line);
    uint64_t key = hash_word(hash_word(hash_word(1, name), file), lines);
    key = hash_word(hash_word(key, (uint64_t)first_line), (uint64_t)offset) | 1;

    size_t slot = key / 2 % SLOTS;
    for (; code->instructions[slot].key; slot = (slot + 1) % SLOTS)
        if (code->instructions[slot].key == key)
            return &code->instructions[slot];

    char function[TEXT_BYTES];
    char path[TEXT_BYTES];
    if (!read_text(function, layout, process, name) || !read_text(path, layout, process, file))
        return NULL;
    uint32_t place =
        place_of(code, function, path, line_at(layout, process, lines, offset, first_line));
    if (!place || code->instruction_count == MAX_INSTRUCTIONS)
        return NULL;
    code->instruction_count++;
    uint64_t flags = python_word(object, layout->header_bytes + (layout->minor < 11 ? 20 : 32));
    code->instructions[slot] = (struct python_instruction){.key = key,
                                                           .place = place,
                                                           .first_line = first_line,
                                                           .is_anonymous = is_anonymous(function),
                                                           .can_yield = flags & YIELDING_FLAGS};
    return &code->instructions[slot];
}

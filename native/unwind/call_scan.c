#include "call_scan.h"

#include "elf_file.h"

#include <string.h>

enum branch { NO_BRANCH, CALL, JUMP, SHORT_JUMP };

#ifdef __aarch64__
enum { STEP = 4, CALL_BYTES = 4, LONGEST = 4 };

/* `bl` and `b`. */
static enum branch branch_at(const unsigned char *code, int64_t *distance)
{
    uint32_t word;
    memcpy(&word, code, sizeof word);
    *distance = (int64_t)((int32_t)(word << 6) >> 6) * 4;
    if (word >> 26 == 0x25)
        return CALL;
    return word >> 26 == 0x05 ? JUMP : NO_BRANCH;
}
#else
enum { STEP = 1, CALL_BYTES = 5, LONGEST = 6 };

/* Direct `call` and `jmp`, and the `call` through a slot that -fno-plt makes. */
static enum branch branch_at(const unsigned char *code, int64_t *distance)
{
    if (code[0] == 0xeb) {
        *distance = (code[1] ^ 0x80) - 0x80 + 2;
        return SHORT_JUMP;
    }
    int32_t operand;
    int opcode_bytes = code[0] == 0xff && code[1] == 0x15 ? 2 : 1;
    if (opcode_bytes == 1 && code[0] != 0xe8 && code[0] != 0xe9)
        return NO_BRANCH;
    memcpy(&operand, code + opcode_bytes, sizeof operand);
    *distance = (int64_t)operand + opcode_bytes + 4;
    return code[0] == 0xe9 ? JUMP : CALL;
}
#endif

/* The bytes at `address`. `*count` is cut so that a whole instruction can be read at each. */
static const unsigned char *code_at(Elf *elf, uint64_t address, uint64_t *count)
{
    size_t size = 0;
    uint64_t offset = 0;
    const unsigned char *image = (const unsigned char *)elf_rawfile(elf, &size);
    if (!image || !elf_offset_of(elf, address, &offset) || offset > size ||
        size - offset < LONGEST) {
        *count = 0;
        return NULL;
    }
    if (*count > size - offset - LONGEST)
        *count = size - offset - LONGEST;
    return image + offset;
}

int calls_between(Elf *elf, uint64_t start, uint64_t end)
{
    int found = 0;
    int64_t distance;
    uint64_t offset;
    uint64_t count = end - start;
    const unsigned char *code = code_at(elf, start, &count);
    for (uint64_t at = 0; at < count; at += STEP)
        found += branch_at(code + at, &distance) == CALL &&
                 elf_offset_of(elf, start + at + (uint64_t)distance, &offset);
    return found;
}

int calls_to(Elf *elf, uint64_t target, uint64_t *callers, int room)
{
    int found = 0;
    int64_t distance;
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        uint64_t count = segment.p_type == PT_LOAD && segment.p_flags & PF_X ? segment.p_filesz : 0;
        const unsigned char *code = code_at(elf, segment.p_vaddr, &count);
        for (uint64_t at = 0; at < count && found < room; at += STEP) {
            /* Too many other bytes look like a short jump to a neighbour. */
            enum branch kind = branch_at(code + at, &distance);
            if ((kind == CALL || kind == JUMP) &&
                segment.p_vaddr + at + (uint64_t)distance == target)
                callers[found++] = segment.p_vaddr + at;
        }
    }
    return found;
}

bool call_ending_at(Elf *elf, uint64_t last, uint64_t *target)
{
    int64_t distance;
    uint64_t count = 1;
    uint64_t start = last + 1 - CALL_BYTES;
    const unsigned char *code = code_at(elf, start, &count);
    if (!count || branch_at(code, &distance) != CALL)
        return false;
    *target = start + (uint64_t)distance;
    return true;
}

bool next_jump_out(Elf *elf, uint64_t start, uint64_t end, uint64_t *address, uint64_t *target)
{
    int64_t distance;
    uint64_t offset;
    uint64_t count = *address < end ? end - *address : 0;
    const unsigned char *code = code_at(elf, *address, &count);
    for (uint64_t at = 0; at < count; at++) {
        enum branch kind = (*address + at) % STEP ? NO_BRANCH : branch_at(code + at, &distance);
        if (kind != JUMP && kind != SHORT_JUMP)
            continue;
        *target = *address + at + (uint64_t)distance;
        if ((*target < start || *target >= end) && elf_offset_of(elf, *target, &offset)) {
            *address += at;
            return true;
        }
    }
    return false;
}

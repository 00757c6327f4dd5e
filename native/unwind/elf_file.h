/* What both helpers need from an ELF file. "Address" is a link-time virtual address. */
#ifndef MPITRACE_ELF_FILE_H
#define MPITRACE_ELF_FILE_H

#include <gelf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Both return false for what lies in no loaded segment. */
bool elf_address_of(Elf *elf, uint64_t offset, uint64_t *address);
bool elf_offset_of(Elf *elf, uint64_t address, uint64_t *offset);

/* `name` lives as long as the file is open. */
struct elf_function {
    uint64_t address;
    uint64_t size;
    const char *name;
    bool global;
};

/* Visits each defined function of both symbol tables, so some of them twice. */
void elf_each_function(Elf *elf, void (*visit)(const struct elf_function *, void *), void *context);

#endif

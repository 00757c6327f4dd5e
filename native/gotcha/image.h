/* Reads an ELF object as the dynamic loader has mapped it. */
#ifndef MPITRACE_IMAGE_H
#define MPITRACE_IMAGE_H

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct relocations {
    const Elf64_Rela *begin, *end;
};

struct image {
    uintptr_t base, start, end;
    uintptr_t relro_start, relro_end;
    const Elf64_Phdr *headers;
    size_t header_count;
    const Elf64_Dyn *dynamic;
    const Elf64_Sym *symbols;
    const char *strings;
    size_t string_bytes;
    const uint32_t *gnu_hash, *sysv_hash;
    const Elf64_Versym *versions;
    const Elf64_Verneed *needed_versions;
    const Elf64_Verdef *defined_versions;
    const uint8_t *fini;
    struct relocations relocations[2]; /* of data, and of the PLT */
};

void image_init(struct image *image, const struct dl_phdr_info *info);

/* Initializes `image` as the object that holds `address`, if there is one. Needs no lock. */
bool image_init_at(struct image *image, const void *address);

/* The loaded segment that holds `address` and has all of the PF_ `flags`, or NULL. */
const Elf64_Phdr *image_segment(const struct image *image, const void *address, unsigned flags);

/* The symbol `name` in its default version, or NULL. It is undefined, yet has a value, where a
 * program that is not position-independent uses its PLT entry as the function's address. */
const Elf64_Sym *image_symbol(const struct image *image, const char *name);

size_t image_symbol_count(const struct image *image);

/* The address of the definition of `name`, with an IFUNC resolved, or NULL. */
void *image_definition(const struct image *image, const char *name);

/* The version that the symbol has or asks for, or NULL. */
const char *image_version(const struct image *image, const Elf64_Sym *symbol);

/* The version of `name` that a reference with no version binds to, if not the default one. */
const char *image_oldest_version(const struct image *image, const char *name);

/* Whether a PLT slot of this object that holds `value` has yet to be bound. */
bool image_is_lazy_stub(const struct image *image, const void *value);

/* An address in the object for arch_call_from, or NULL. */
const void *image_return_point(const struct image *image);

#endif

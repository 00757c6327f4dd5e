#include "elf_file.h"

static bool translate(Elf *elf, uint64_t from, bool from_offset, uint64_t *to)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        uint64_t within = from - (from_offset ? segment.p_offset : segment.p_vaddr);
        if (segment.p_type == PT_LOAD && within < segment.p_filesz) {
            *to = within + (from_offset ? segment.p_vaddr : segment.p_offset);
            return true;
        }
    }
    return false;
}

bool elf_address_of(Elf *elf, uint64_t offset, uint64_t *address)
{
    return translate(elf, offset, true, address);
}

bool elf_offset_of(Elf *elf, uint64_t address, uint64_t *offset)
{
    return translate(elf, address, false, offset);
}

void elf_each_function(Elf *elf, void (*visit)(const struct elf_function *, void *), void *context)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) ||
            (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        Elf_Data *table = elf_getdata(section, NULL);
        GElf_Sym symbol;
        for (int i = 0; gelf_getsym(table, i, &symbol); i++) {
            if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF)
                continue;
            struct elf_function function = {symbol.st_value, symbol.st_size,
                                            elf_strptr(elf, header.sh_link, symbol.st_name),
                                            GELF_ST_BIND(symbol.st_info) != STB_LOCAL};
            if (function.name && *function.name)
                visit(&function, context);
        }
    }
}

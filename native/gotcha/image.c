#include "image.h"

#include <string.h>
#include <sys/auxv.h>

#include "arch.h"

enum { VERSION_HIDDEN = 0x8000, VERSION_OLDEST = 2 };

/* The loader has relocated some entries of the dynamic section, and not others. */
static const void *dynamic_address(const struct image *image, uintptr_t value)
{
    bool relocated = value >= image->start && value < image->end;
    return (const void *)(relocated ? value : image->base + value);
}

static void read_dynamic_section(struct image *image)
{
    size_t data_size = 0, plt_size = 0, relative_count = 0;
    const Elf64_Rela *data = NULL, *plt = NULL;
    for (const Elf64_Dyn *entry = image->dynamic; entry->d_tag != DT_NULL; entry++) {
        const void *address = dynamic_address(image, entry->d_un.d_ptr);
        // clang-format off
        switch (entry->d_tag) {
        case DT_SYMTAB:    image->symbols = address; break;
        case DT_STRTAB:    image->strings = address; break;
        case DT_STRSZ:     image->string_bytes = entry->d_un.d_val; break;
        case DT_GNU_HASH:  image->gnu_hash = address; break;
        case DT_HASH:      image->sysv_hash = address; break;
        case DT_VERSYM:    image->versions = address; break;
        case DT_VERNEED:   image->needed_versions = address; break;
        case DT_VERDEF:    image->defined_versions = address; break;
        case DT_FINI:      image->fini = address; break;
        case DT_RELA:      data = address; break;
        case DT_JMPREL:    plt = address; break;
        case DT_RELASZ:    data_size = entry->d_un.d_val; break;
        case DT_PLTRELSZ:  plt_size = entry->d_un.d_val; break;
        case DT_RELACOUNT: relative_count = entry->d_un.d_val; break;
        default:           break;
        }
        // clang-format on
    }
    if (plt)
        image->relocations[1] = (struct relocations){plt, plt + plt_size / sizeof *plt};
    if (data) {
        const Elf64_Rela *end = data + data_size / sizeof *data;
        /* Some linkers count the PLT's relocations in both tables. */
        if (plt && end == image->relocations[1].end)
            end = plt;
        image->relocations[0] = (struct relocations){data + relative_count, end};
    }
}

static void read_headers(struct image *image, const struct dl_phdr_info *info)
{
    *image = (struct image){.base = info->dlpi_addr,
                            .start = UINTPTR_MAX,
                            .headers = info->dlpi_phdr,
                            .header_count = info->dlpi_phnum};
    for (size_t i = 0; i < image->header_count; i++) {
        const Elf64_Phdr *header = &image->headers[i];
        uintptr_t start = image->base + header->p_vaddr, end = start + header->p_memsz;
        if (header->p_type == PT_LOAD) {
            image->start = start < image->start ? start : image->start;
            image->end = end > image->end ? end : image->end;
        } else if (header->p_type == PT_DYNAMIC) {
            image->dynamic = (const Elf64_Dyn *)start;
        } else if (header->p_type == PT_GNU_RELRO) {
            image->relro_start = start;
            image->relro_end = end;
        }
    }
}

void image_init(struct image *image, const struct dl_phdr_info *info)
{
    read_headers(image, info);
    if (image->dynamic)
        read_dynamic_section(image);
}

struct search {
    struct image *image;
    const void *address;
};

static int init_if_holder(struct dl_phdr_info *info, size_t size, void *argument)
{
    (void)size;
    struct search *search = argument;
    read_headers(search->image, info);
    if (!image_segment(search->image, search->address, 0))
        return 0;
    image_init(search->image, info);
    return 1;
}

bool image_init_at(struct image *image, const void *address)
{
    return dl_iterate_phdr(init_if_holder, &(struct search){image, address});
}

const Elf64_Phdr *image_segment(const struct image *image, const void *address, unsigned flags)
{
    for (size_t i = 0; i < image->header_count; i++) {
        const Elf64_Phdr *header = &image->headers[i];
        if (header->p_type == PT_LOAD && (header->p_flags & flags) == flags &&
            (uintptr_t)address - image->base - header->p_vaddr < header->p_memsz)
            return header;
    }
    return NULL;
}

/* Takes a symbol whose version index, under `mask`, is `version`. */
struct query {
    const char *name;
    unsigned mask, version;
};

static bool answers(const struct image *image, uint32_t index, struct query query)
{
    const Elf64_Sym *symbol = &image->symbols[index];
    unsigned version = image->versions ? image->versions[index] : VER_NDX_GLOBAL;
    return (version & query.mask) == query.version &&
           (symbol->st_value || symbol->st_shndx != SHN_UNDEF) &&
           strcmp(image->strings + symbol->st_name, query.name) == 0;
}

static const Elf64_Sym *find_by_gnu_hash(const struct image *image, struct query query)
{
    uint32_t hash = 5381;
    for (const char *c = query.name; *c; c++)
        hash = hash * 33 + (uint8_t)*c;
    const uint32_t *table = image->gnu_hash;
    uint32_t bucket_count = table[0], first_symbol = table[1];
    const uint32_t *buckets = table + 4 + 2 * (size_t)table[2], *chain = buckets + bucket_count;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        uint32_t entry = chain[index - first_symbol];
        if ((entry | 1) == (hash | 1) && answers(image, index, query))
            return &image->symbols[index];
        if (entry & 1)
            break;
    }
    return NULL;
}

static const Elf64_Sym *find_by_sysv_hash(const struct image *image, struct query query)
{
    uint32_t hash = 0;
    for (const char *c = query.name; *c; c++) {
        hash = (hash << 4) + (uint8_t)*c;
        hash = (hash ^ ((hash >> 24) & 0xf0)) & 0x0fffffff;
    }
    uint32_t bucket_count = image->sysv_hash[0];
    const uint32_t *buckets = image->sysv_hash + 2, *chain = buckets + bucket_count;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index;
         index = chain[index])
        if (answers(image, index, query))
            return &image->symbols[index];
    return NULL;
}

static const Elf64_Sym *find(const struct image *image, struct query query)
{
    if (image->gnu_hash)
        return find_by_gnu_hash(image, query);
    return image->sysv_hash ? find_by_sysv_hash(image, query) : NULL;
}

const Elf64_Sym *image_symbol(const struct image *image, const char *name)
{
    return find(image, (struct query){name, VERSION_HIDDEN, 0});
}

size_t image_symbol_count(const struct image *image)
{
    const uint32_t *table = image->gnu_hash;
    if (!table)
        return image->sysv_hash ? image->sysv_hash[1] : 0;
    /* The table ends with the chain that starts last. */
    uint32_t bucket_count = table[0], first_symbol = table[1], last = 0;
    const uint32_t *buckets = table + 4 + 2 * (size_t)table[2], *chain = buckets + bucket_count;
    for (uint32_t i = 0; i < bucket_count; i++)
        last = buckets[i] > last ? buckets[i] : last;
    while (last && !(chain[last - first_symbol] & 1))
        last++;
    /* With no chain at all, only the relocations show how many symbols are imported. */
    for (size_t i = 0, has_chain = last; !has_chain && i < 2; i++)
        for (const Elf64_Rela *at = image->relocations[i].begin; at < image->relocations[i].end;
             at++)
            last = ELF64_R_SYM(at->r_info) > last ? ELF64_R_SYM(at->r_info) : last;
    return (size_t)last + 1;
}

void *image_definition(const struct image *image, const char *name)
{
    const Elf64_Sym *symbol = image_symbol(image, name);
    if (!symbol || symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS ||
        ELF64_ST_TYPE(symbol->st_info) == STT_TLS)
        return NULL;
    void *address = (void *)(image->base + symbol->st_value);
    if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
        return ((void *(*)(unsigned long))address)(getauxval(AT_HWCAP));
    return address;
}

static const void *at_offset(const void *record, size_t offset)
{
    return offset ? (const char *)record + offset : NULL;
}

const char *image_version(const struct image *image, const Elf64_Sym *symbol)
{
    int index = image->versions ? image->versions[symbol - image->symbols] & ~VERSION_HIDDEN : 0;
    if (index <= VER_NDX_GLOBAL)
        return NULL;
    for (const Elf64_Verneed *file = image->needed_versions; file;
         file = at_offset(file, file->vn_next))
        for (const Elf64_Vernaux *needed = at_offset(file, file->vn_aux); needed;
             needed = at_offset(needed, needed->vna_next))
            if ((needed->vna_other & ~VERSION_HIDDEN) == index)
                return image->strings + needed->vna_name;
    for (const Elf64_Verdef *defined = image->defined_versions; defined;
         defined = at_offset(defined, defined->vd_next)) {
        const Elf64_Verdaux *names = at_offset(defined, defined->vd_aux);
        if (defined->vd_ndx == index && names)
            return image->strings + names->vda_name;
    }
    return NULL;
}

const char *image_oldest_version(const struct image *image, const char *name)
{
    const Elf64_Sym *symbol =
        find(image, (struct query){name, UINT16_MAX, VERSION_HIDDEN | VERSION_OLDEST});
    return symbol ? image_version(image, symbol) : NULL;
}

static const uint8_t *segment_end(const struct image *image, const Elf64_Phdr *segment)
{
    return (const uint8_t *)(image->base + segment->p_vaddr + segment->p_filesz);
}

static bool starts_with(const uint8_t *code, const uint8_t *end, const struct arch_code *choices)
{
    for (; choices->length; choices++)
        if (end - code >= choices->length && *code == choices->bytes[0] &&
            memcmp(code, choices->bytes, choices->length) == 0)
            return true;
    return false;
}

bool image_is_lazy_stub(const struct image *image, const void *value)
{
    const Elf64_Phdr *segment = image_segment(image, value, PF_R | PF_X);
    return segment && starts_with(value, segment_end(image, segment), arch_lazy_stubs);
}

static const void *first_return_point(const uint8_t *code, const uint8_t *end)
{
    for (; code < end; code++)
        if (starts_with(code, end, arch_return_points))
            return code;
    return NULL;
}

const void *image_return_point(const struct image *image)
{
    /* _fini has no unwind information, so an unwinder that meets it stops and is not misled. */
    const Elf64_Phdr *segment = image_segment(image, image->fini, PF_R | PF_X);
    const void *point =
        segment ? first_return_point(image->fini, segment_end(image, segment)) : NULL;
    for (size_t i = 0; !point && i < image->header_count; i++) {
        segment = &image->headers[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_X)) == (PF_R | PF_X))
            point = first_return_point((const uint8_t *)(image->base + segment->p_vaddr),
                                       segment_end(image, segment));
    }
    return point;
}

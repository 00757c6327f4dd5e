/* Decides which loaded files are components of the MPI library, whose MPI calls are not the
 * program's. The recorder and the stack helper include this, and Python calls it in library.c.
 *
 * A file is a component if it uses MPI or Open MPI's internals, is no language binding, and
 *  - exports the structure by which the Modular Component Architecture (MCA) loads it, or
 *  - was loaded with dlopen from a folder of such files that holds neither program nor MPI, or
 *  - is needed, directly or not, by one of those or by the MPI library.
 * What a file is called shows nothing. */
#ifndef MPITRACE_COMPONENTS_H
#define MPITRACE_COMPONENTS_H

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { MAX_NEEDED = 96 };

/* The sections .dynsym, .dynamic and .dynstr. They may be empty, damaged or unaligned. */
struct dynamic_tables {
    const char *symbols, *entries, *strings;
    size_t symbol_bytes, entry_bytes, string_bytes;
};

/* What one file shows of itself. It has no pointers: names are kept as hashes. */
struct evidence {
    bool is_program, is_mpi, is_binding, is_mca, uses_mpi;
    unsigned needed_count;
    uint64_t name, soname, needed[MAX_NEEDED];
};

struct loaded_file {
    const struct evidence *evidence;
    const char *path;
    enum { UNREACHED, REACHED, FOLLOWED } state;
    bool is_component;
};

static inline const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* FNV-1a, of no more than a file's name can hold. */
static inline uint64_t name_hash(const char *path)
{
    uint64_t hash = 0xcbf29ce484222325;
    const char *name = last_name(path);
    for (size_t i = 0; name[i] && i < UINT8_MAX; i++)
        hash = (hash ^ (uint8_t)name[i]) * 0x100000001b3;
    return hash;
}

static inline bool has_prefix(const char *text, const char *prefix)
{
    return *text == *prefix && !strncmp(text, prefix, strlen(prefix));
}

static inline const char *dynamic_string(const struct dynamic_tables *tables, uint64_t offset)
{
    bool is_valid = offset < tables->string_bytes && !tables->strings[tables->string_bytes - 1];
    return is_valid ? tables->strings + offset : "";
}

/* In mca_io_ompio.so the loader looks up mca_io_ompio_component. PMIx and HCOLL do likewise. */
static inline bool is_mca_symbol(const char *symbol, const char *file)
{
    if (*symbol != *file)
        return false;
    size_t length = 0;
    while (length < UINT8_MAX && file[length] && file[length] != '.' &&
           file[length] == symbol[length])
        length++;
    return file[length] == '.' && !strcmp(symbol + length, "_component") && strstr(symbol, "mca_");
}

static inline void read_evidence(struct evidence *evidence, const struct dynamic_tables *tables,
                                 const char *path, bool is_program)
{
    const char *name = last_name(path), *soname = name;
    *evidence = (struct evidence){.is_program = is_program, .name = name_hash(name)};
    Elf64_Dyn entry;
    for (size_t at = 0; at + sizeof entry <= tables->entry_bytes; at += sizeof entry) {
        memcpy(&entry, tables->entries + at, sizeof entry);
        const char *text = dynamic_string(tables, entry.d_un.d_val);
        if (entry.d_tag == DT_SONAME)
            soname = text;
        else if (entry.d_tag == DT_NEEDED && evidence->needed_count < MAX_NEEDED)
            evidence->needed[evidence->needed_count++] = name_hash(text);
    }
    evidence->soname = name_hash(soname);

    Elf64_Sym symbol;
    for (size_t at = 0; !is_program && at + sizeof symbol <= tables->symbol_bytes;
         at += sizeof symbol) {
        memcpy(&symbol, tables->symbols + at, sizeof symbol);
        const char *text = dynamic_string(tables, symbol.st_name);
        evidence->uses_mpi |= has_prefix(text, "MPI_") || has_prefix(text, "PMPI_") ||
                              has_prefix(text, "ompi_") || has_prefix(text, "opal_");
        if (symbol.st_shndx == SHN_UNDEF)
            continue;
        /* Not PMPI_Init, which some profilers define too. */
        evidence->is_mpi |= *text == 'P' && !strcmp(text, "PMPI_Comm_rank");
        evidence->is_binding |=
            has_prefix(text, "pmpi_init_") || has_prefix(text, "_ZN3MPI10COMM_WORLDE");
        evidence->is_mca |= is_mca_symbol(text, name) || is_mca_symbol(text, soname);
    }
    evidence->uses_mpi |= evidence->is_mca;
}

static inline bool needs(const struct loaded_file *user, const struct loaded_file *file)
{
    for (unsigned i = 0; user != file && i < user->evidence->needed_count; i++)
        if (user->evidence->needed[i] == file->evidence->soname ||
            user->evidence->needed[i] == file->evidence->name)
            return true;
    return false;
}

static inline bool share_folder(const struct loaded_file *a, const struct loaded_file *b)
{
    size_t length = (size_t)(last_name(a->path) - a->path);
    return !strncmp(a->path, b->path, length) && !strchr(b->path + length, '/');
}

/* False for a shim in front of another MPI library, whose dependencies may be the program's too. */
static inline bool is_real_mpi(const struct loaded_file *file, const struct loaded_file *files,
                               size_t count)
{
    for (size_t i = 0; file->evidence->is_mpi && i < count; i++)
        if (files[i].evidence->is_mpi && needs(file, &files[i]))
            return false;
    return file->evidence->is_mpi;
}

static inline bool is_plugin(const struct loaded_file *file, const struct loaded_file *files,
                             size_t count)
{
    bool is_beside_mca = false;
    for (size_t i = 0; file->evidence->uses_mpi && i < count; i++) {
        const struct evidence *other = files[i].evidence;
        if (needs(&files[i], file))
            return false;
        if (file->evidence->is_mca || !share_folder(file, &files[i]))
            continue;
        if (other->is_program || other->is_mpi)
            return false;
        is_beside_mca |= other->is_mca;
    }
    return file->evidence->is_mca || is_beside_mca;
}

/* Sets `is_component` in all the files of one process. */
static inline void find_components(struct loaded_file *files, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        bool is_root = is_real_mpi(&files[i], files, count) || is_plugin(&files[i], files, count);
        files[i].state = is_root ? REACHED : UNREACHED;
        files[i].is_component = false;
    }
    for (size_t next = 0; next < count;) {
        struct loaded_file *file = &files[next++];
        const struct evidence *evidence = file->evidence;
        if (file->state != REACHED)
            continue;
        file->state = FOLLOWED;
        file->is_component = evidence->uses_mpi && !evidence->is_mpi && !evidence->is_binding;
        for (size_t i = 0; i < count; i++)
            if (files[i].state == UNREACHED && needs(file, &files[i]))
                files[i].state = REACHED;
        next = 0;
    }
}

#endif

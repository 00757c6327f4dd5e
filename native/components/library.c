/* The rules of components.h and providers.h, for mpitrace/target/components.py. */
#include "components.h"
#include "providers.h"

#include <stdlib.h>

#pragma GCC visibility push(default)

const size_t mpitrace_evidence_bytes = sizeof(struct evidence);

/* `tables` and `bytes` are of the symbols, the dynamic entries and the strings. */
void mpitrace_read_evidence(void *result, const char *const tables[3], const size_t bytes[3],
                            const char *path, bool is_program)
{
    struct dynamic_tables all = {tables[0], tables[1], tables[2], bytes[0], bytes[1], bytes[2]};
    struct evidence evidence;
    read_evidence(&evidence, &all, path, is_program);
    memcpy(result, &evidence, sizeof evidence);
}

int mpitrace_provider_of(const char *const tables[3], const size_t bytes[3])
{
    struct dynamic_tables all = {tables[0], tables[1], tables[2], bytes[0], bytes[1], bytes[2]};
    return provider_of(&all);
}

/* False if there is no memory. */
bool mpitrace_find_components(bool *result, const struct evidence *const *evidence,
                              const char *const *paths, size_t count)
{
    struct loaded_file *files = calloc(count + 1, sizeof *files);
    if (!files)
        return false;
    for (size_t i = 0; i < count; i++)
        files[i] = (struct loaded_file){.evidence = evidence[i], .path = paths[i]};
    find_components(files, count);
    for (size_t i = 0; i < count; i++)
        result[i] = files[i].is_component;
    free(files);
    return true;
}

/* SPDX-License-Identifier: Apache-2.0 */
#include "signatures.h"

#include "arch.h"

#include <stddef.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof(array)[0])

static const struct row {
    const char *names;
    enum shape shape;
    const char *roles;
} rows[] = {
#define CALLS(names, shape, roles) {names, shape, roles},
#include "arguments.def"
};

struct signature mpitrace_signatures[UINT8_MAX + 1];
_Static_assert(2 * COUNT(rows) < COUNT(mpitrace_signatures), "each row has two forms");

static const struct {
    const char *name;
    size_t offset;
} roles[] = {
#define ROLE(name, member)                                                                         \
    {                                                                                              \
#name, offsetof(struct signature, member)                                                  \
    }
    ROLE(count, sent.count),
    ROLE(counts, sent.counts),
    ROLE(type, sent.type),
    ROLE(types, sent.types),
    ROLE(recvcount, received.count),
    ROLE(recvcounts, received.counts),
    ROLE(recvtype, received.type),
    ROLE(recvtypes, received.types),
    ROLE(buffer, buffer),
    ROLE(partitions, partitions),
    ROLE(dest, dest),
    ROLE(tag, tag),
    ROLE(source, source),
    ROLE(recvtag, recvtag),
    ROLE(root, root),
    ROLE(op, op),
    ROLE(comm, comm),
    ROLE(win, win),
    ROLE(request, request),
    ROLE(persistent, persistent),
    ROLE(requests, requests),
    ROLE(newcomm, newcomm),
    ROLE(freed, freed),
};

/* Which of the `words` is the first `length` letters of `wanted`, or -1. */
static int position_in(const char *words, const char *wanted, size_t length)
{
    for (int position = 0; *words; position++) {
        size_t word_length = strcspn(words, " ");
        if (word_length == length && strncmp(words, wanted, length) == 0)
            return position;
        words += word_length + (words[word_length] == ' ');
    }
    return -1;
}

static enum fast_path fast_path_of(const struct row *row)
{
    static const char *const first_names[] = {
        [SEND] = "Send",           [ISEND] = "Isend", [RECV] = "Recv",       [IRECV] = "Irecv",
        [REDUCTION] = "Allreduce", [WAIT] = "Wait",   [WAITALL] = "Waitall",
    };
    for (enum fast_path kind = SEND; kind < COUNT(first_names); kind++)
        if (position_in(row->names, first_names[kind], strlen(first_names[kind])) == 0)
            return kind;
    return NO_FAST_PATH;
}

static struct signature parse(const struct row *row, bool has_large_counts)
{
    struct signature signature = {.shape = row->shape, .has_large_counts = has_large_counts};
    for (size_t i = 0; i < COUNT(roles); i++) {
        int position = position_in(row->roles, roles[i].name, strlen(roles[i].name));
        if (position >= 0)
            ((uint8_t *)&signature)[roles[i].offset] = ARCH_ARGUMENT_WORD(position);
    }
    if (!signature.received.type && !signature.received.types)
        signature.received = signature.sent;
    /* Partitioned calls came after large counts, and have no other form. */
    signature.has_large_counts |= signature.partitions != 0;
    signature.fast_path = has_large_counts ? NO_FAST_PATH : fast_path_of(row);
    bool makes_request = signature.request || signature.persistent;
    signature.waits_for_peers = row->shape == WAIT_ALL || row->shape == WAIT_ANY ||
                                ((signature.tag || signature.source) && !makes_request);
    signature.has_results = row->shape >= START || makes_request || signature.newcomm;
    return signature;
}

static bool ends_with(const char *text, const char *suffix)
{
    const char *last = strrchr(text, '_');
    return last && strcmp(last, suffix) == 0;
}

uint8_t mpitrace_find_signature(const char *name)
{
    if (name[3] == 'X' && !ends_with(name, "_init"))
        return 0;
    const char *stem = strchr(name, '_') + 1;
    bool has_large_counts = ends_with(stem, "_c");
    size_t length = strlen(stem) - (has_large_counts ? 2 : 0);
    for (size_t i = 0; i < COUNT(rows); i++) {
        if (position_in(rows[i].names, stem, length) < 0)
            continue;
        uint8_t index = 1 + 2 * i + has_large_counts;
        struct signature parsed = parse(&rows[i], has_large_counts);
        /* Write only if it changes, since other threads may be reading this entry. */
        if (memcmp(&mpitrace_signatures[index], &parsed, sizeof parsed) != 0)
            mpitrace_signatures[index] = parsed;
        return index;
    }
    return 0;
}

bool mpitrace_changes_handles(const struct signature *signature)
{
    return signature->request || signature->persistent || signature->newcomm || signature->freed ||
           signature->shape == FREE_REQUEST || signature->shape == START;
}

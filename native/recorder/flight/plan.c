/* SPDX-License-Identifier: Apache-2.0 */
#include "messages/library.h"
#include "messages/signatures.h"
#include "steps.h"

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof(array)[0])

static const struct row {
    const char *patterns;
    uint8_t action, traits, outcome;
    const char *roles;
} rows[] = {
#define STEP(patterns, action, outcome, roles)                                                     \
    {patterns, MPITRACE_ACTION_##action, 0, OUTCOME_##outcome, roles},
#define POLL(patterns, action, outcome, roles)                                                     \
    {patterns, MPITRACE_ACTION_##action, MPITRACE_IS_POLL, OUTCOME_##outcome, roles},
#include "flight.def"
};

#define AT(member) offsetof(struct places, member)

static const struct role {
    const char *name;
    uint8_t member, trait, kind;
} roles[] = {
    {"comm", AT(object), 0, MPITRACE_OBJECT_COMMUNICATOR},
    {"win", AT(object), 0, MPITRACE_OBJECT_WINDOW},
    {"file", AT(object), 0, MPITRACE_OBJECT_FILE},
    {"group", AT(object), 0, MPITRACE_OBJECT_GROUP},
    {"freecomm", AT(freed), 0, MPITRACE_OBJECT_COMMUNICATOR},
    {"freewin", AT(freed), 0, MPITRACE_OBJECT_WINDOW},
    {"freefile", AT(freed), 0, MPITRACE_OBJECT_FILE},
    {"freegroup", AT(freed), 0, MPITRACE_OBJECT_GROUP},
    {"newcomm", AT(made), 0, MPITRACE_OBJECT_COMMUNICATOR},
    {"newwin", AT(made), 0, MPITRACE_OBJECT_WINDOW},
    {"newfile", AT(made), 0, MPITRACE_OBJECT_FILE},
    {"newgroup", AT(made), 0, MPITRACE_OBJECT_GROUP},
    {"peer", AT(peer), MPITRACE_HAS_PEER, 0},
    {"tag", AT(tag), MPITRACE_HAS_TAG, 0},
    {"root", AT(tag), MPITRACE_HAS_ROOT, 0},
    {"count", AT(count), MPITRACE_HAS_SIZE, 0},
    {"op", AT(other), MPITRACE_HAS_OPERATOR, 0},
    {"type", AT(type), 0, 0},
    {"other", AT(other), 0, 0},
    {"with", AT(with), 0, 0},
    {"requests", AT(requests), 0, 0},
    {"length", AT(length), 0, 0},
    {"flag", AT(flag), 0, 0},
    {"index", AT(index), 0, 0},
    {"indices", AT(indices), 0, 0},
    {"colour", AT(colour), 0, 0},
    {"order", AT(order), 0, 0},
    {"numbers", AT(numbers), 0, 0},
    {"ranges", AT(ranges), 0, 0},
    {"name", AT(name), 0, 0},
};

bool mpitrace_flight_is_on(void)
{
    const char *value = secure_getenv("MPITRACE_FLIGHT");
    return !(value && strcmp(value, "0") == 0) && !mpitrace_functions_chosen();
}

/* Copies the next word of a list, and returns the rest. NULL at the end. */
static const char *next_word(const char *words, char word[static 32])
{
    size_t length = 0;
    for (; *words && *words != ' '; words++)
        word[length++] = *words;
    word[length] = '\0';
    return length ? words + (*words == ' ') : NULL;
}

static const struct row *find_row(const char *name)
{
    /* An extension may have a standard call's name and other arguments. */
    if (name[3] == 'X' && !mpitrace_matches("*_init", name))
        return NULL;
    char stem[sizeof(struct mpitrace_table_function)];
    snprintf(stem, sizeof stem, "%s", strchr(name, '_') + 1);
    if (mpitrace_matches("*_c", stem))
        stem[strlen(stem) - 2] = '\0';
    char pattern[32];
    for (size_t i = 0; i < COUNT(rows); i++)
        for (const char *rest = rows[i].patterns; (rest = next_word(rest, pattern));)
            if (mpitrace_matches(pattern, stem))
                return &rows[i];
    return NULL;
}

bool mpitrace_flight_needs(const char *name)
{
    bool is_close = strncmp(name, "MPI_Group_", 10) == 0 || strstr(name, "_set_name");
    return is_close && find_row(name) && mpitrace_flight_is_on();
}

static void add_row(struct flight_plan *plan, const struct row *row)
{
    plan->label.action = row->action;
    plan->label.traits |= row->traits;
    plan->outcome = row->outcome;
    char word[32];
    int position = 0;
    for (const char *rest = row->roles; (rest = next_word(rest, word)); position++) {
        for (const struct role *role = roles; role < roles + COUNT(roles); role++) {
            if (strcmp(word, role->name) != 0)
                continue;
            ((uint8_t *)&plan->places)[role->member] = ARCH_ARGUMENT_WORD(position);
            plan->label.traits |= role->trait;
            *(role->member == AT(made) ? &plan->made_kind : &plan->kind) |= role->kind;
        }
    }
}

static uint8_t action_of(const struct signature *signature)
{
    if (signature->tag)
        return signature->source ? MPITRACE_ACTION_SENDRECV : MPITRACE_ACTION_SEND;
    if (signature->source)
        return MPITRACE_ACTION_RECEIVE;
    return signature->comm ? MPITRACE_ACTION_COLLECTIVE : MPITRACE_ACTION_OTHER;
}

static void add_signature(struct flight_plan *plan, const struct signature *signature)
{
    struct places *places = &plan->places;
    plan->label.action = action_of(signature);
    plan->kind = signature->win ? MPITRACE_OBJECT_WINDOW : MPITRACE_OBJECT_COMMUNICATOR;
    places->object = signature->comm | signature->win;
    places->request = signature->request | signature->persistent;
    places->peer = signature->dest ? signature->dest : signature->source;
    places->tag = signature->tag ? signature->tag : signature->recvtag | signature->root;
    if (plan->label.action == MPITRACE_ACTION_SENDRECV) {
        places->source = signature->source;
        places->recvtag = signature->recvtag;
    }
    /* Which of a collective's counts has a meaning on every rank is for flight.def to say. */
    if (plan->label.action != MPITRACE_ACTION_COLLECTIVE && signature->shape > START &&
        !signature->partitions) {
        places->count = signature->received.count;
        places->type = signature->received.type;
    }
    plan->label.traits = (places->peer ? MPITRACE_HAS_PEER : 0) |
                         (signature->tag || signature->recvtag ? MPITRACE_HAS_TAG : 0) |
                         (signature->root ? MPITRACE_HAS_ROOT : 0) |
                         (places->count ? MPITRACE_HAS_SIZE : 0) |
                         (signature->has_large_counts ? MPITRACE_HAS_LARGE_COUNT : 0) |
                         (signature->persistent ? MPITRACE_IS_PERSISTENT : 0);
}

static void fill_gaps(struct flight_plan *plan, unsigned handle_bytes)
{
    struct places *places = &plan->places;
    /* The operator takes the peer's part in telling channels apart. */
    if (plan->label.traits & MPITRACE_HAS_OPERATOR)
        places->peer = places->other;
    uint8_t *copied[] = {&places->peer, &places->tag, &places->count, &places->type,
                         &places->other};
    for (size_t i = 0; i < COUNT(copied); i++)
        *copied[i] = *copied[i] ? *copied[i] : HARMLESS_WORD;
    plan->is_wide = handle_bytes == sizeof(uint64_t);
    /* A file is a pointer in every family. */
    plan->is_object_wide = plan->is_wide || (handle_bytes && plan->kind == MPITRACE_OBJECT_FILE);
    /* The low half of a handle serves for the whole, but an array needs the width. */
    if (!handle_bytes)
        places->request = places->requests = 0;
    if (!handle_bytes && plan->outcome <= OUTCOME_START)
        plan->outcome = OUTCOME_NOTHING;
}

/*
 * Whether no rank can return before all have called. With a root, or with counts that may be zero
 * for some ranks, one can.
 */
static bool is_synchronising(const char *name)
{
    static const char *const names[] = {"MPI_Barrier",    "MPI_Allreduce",
                                        "MPI_Alltoall",   "MPI_Allgather",
                                        "MPI_Allgatherv", "MPI_Reduce_scatter_block"};
    for (size_t i = 0; i < COUNT(names); i++) {
        size_t length = strlen(names[i]);
        if (strncmp(name, names[i], length) == 0 &&
            (!name[length] || strcmp(name + length, "_c") == 0))
            return true;
    }
    return false;
}

static bool record_nothing(struct call *call, const struct hook *hook)
{
    (void)call, (void)hook;
    return true;
}

void mpitrace_plan_flight(struct hook *hook)
{
    struct flight_plan *plan = &hook->plan;
    *plan = (struct flight_plan){.enter = record_nothing, .label.function = hook->function};
    if (hook->kind == HOOK_LONGJMP || hook->kind == HOOK_IGNORED || !mpitrace_flight_is_on())
        return;
    const char *name = (const char *)mpitrace_function_names[hook->function].name;
    const struct row *row = find_row(name);
    add_signature(plan, &mpitrace_signatures[mpitrace_find_signature(name)]);
    if (row)
        add_row(plan, row);
    unsigned handle_bytes = mpitrace_libraries[hook->library].family.handle_bytes;
    fill_gaps(plan, handle_bytes);
    mpitrace_choose_entry(plan, hook->kind == HOOK_UNCOUNTED, handle_bytes);
    mpitrace_choose_return(plan);
    if (is_synchronising(name))
        mpitrace_keep_durations(plan);
}

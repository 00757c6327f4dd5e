#include "filter.h"

#include <gotcha/gotcha.h>
#include <stdlib.h>
#include <string.h>

#include "loader.h"
#include "objects.h"

struct choice {
    const char *substring;
    int (*function)(struct link_map *);
    bool last_only;
};

enum verdict { NOT_ASKED, REFUSED, ACCEPTED };

struct filter {
    struct filter *older;
    int (*function)(struct link_map *);
    /* What `function` said, by the object's order. It may say otherwise for a later wrap. */
    uint8_t *verdicts;
    size_t verdict_count;
    unsigned long first_order;
    char substring[];
};

static struct choice chosen;
static bool choice_lost;
static struct filter *filters;

static void choose(void *argument)
{
    const struct choice *choice = argument;
    free((void *)chosen.substring);
    chosen = *choice;
    chosen.substring = choice->substring ? strdup(choice->substring) : NULL;
    choice_lost = choice->substring && !chosen.substring;
}

void gotcha_filter_libraries_by_name(const char *substring)
{
    loader_exclusively(choose, &(struct choice){.substring = substring});
}

void gotcha_only_filter_last(void)
{
    loader_exclusively(choose, &(struct choice){.last_only = true});
}

void gotcha_set_library_filter_func(int (*filter)(struct link_map *))
{
    loader_pin((void *)filter);
    loader_exclusively(choose, &(struct choice){.function = filter});
}

void gotcha_restore_library_filter_func(void)
{
    loader_exclusively(choose, &(struct choice){0});
}

struct filter *filter_capture(void)
{
    if (choice_lost)
        return NULL;
    const char *substring = chosen.substring ? chosen.substring : "";
    unsigned long first_order = 0;
    for (const struct object *object = objects; object && chosen.last_only; object = object->next)
        first_order = object->public.order;

    for (struct filter *filter = filters; filter && !chosen.function; filter = filter->older)
        if (!filter->function && filter->first_order == first_order &&
            strcmp(filter->substring, substring) == 0)
            return filter;

    size_t size = strlen(substring) + 1;
    struct filter *filter = malloc(sizeof *filter + size);
    if (!filter)
        return NULL;
    *filter = (struct filter){filters, chosen.function, NULL, 0, first_order};
    memcpy(filter->substring, substring, size);
    filters = filter;
    return filter;
}

bool filter_accepts(struct filter *filter, const struct interpose_object *object)
{
    size_t order = object->order;
    if (!filter->function)
        return order >= filter->first_order && strstr(object->map->l_name, filter->substring);

    if (order >= filter->verdict_count) {
        uint8_t *verdicts = realloc(filter->verdicts, order + 1);
        if (!verdicts)
            return filter->function(object->map);
        memset(verdicts + filter->verdict_count, NOT_ASKED, order + 1 - filter->verdict_count);
        filter->verdicts = verdicts;
        filter->verdict_count = order + 1;
    }
    if (filter->verdicts[order] == NOT_ASKED)
        filter->verdicts[order] = filter->function(object->map) ? ACCEPTED : REFUSED;
    return filter->verdicts[order] == ACCEPTED;
}

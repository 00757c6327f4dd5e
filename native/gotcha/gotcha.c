/* Tools, and their calls to wrap and unwrap. */
#include <gotcha/gotcha.h>

#include <stdlib.h>
#include <string.h>

#include "binding.h"
#include "loader.h"
#include "objects.h"

enum { DEFAULT_PRIORITY = -1 };

struct tool {
    struct tool *next;
    struct binding *bindings;
    int priority;
    char name[];
};

struct request {
    void (*serve)(struct request *, struct tool *);
    const char *tool;
    const struct gotcha_binding_t *bindings;
    int count, priority;
    enum gotcha_error_t error;
};

static struct tool *tool_named(const char *name)
{
    static struct tool *tools;
    for (struct tool *tool = tools; tool; tool = tool->next)
        if (strcmp(tool->name, name) == 0)
            return tool;
    size_t size = strlen(name) + 1;
    struct tool *tool = malloc(sizeof *tool + size);
    if (!tool)
        return NULL;
    *tool = (struct tool){.next = tools, .priority = DEFAULT_PRIORITY};
    memcpy(tool->name, name, size);
    tools = tool;
    return tool;
}

static void serve(void *argument)
{
    struct request *request = argument;
    struct tool *tool = tool_named(request->tool ? request->tool : "");
    if (tool)
        request->serve(request, tool);
    else
        request->error = GOTCHA_INTERNAL;
}

static enum gotcha_error_t submit(struct request *request)
{
    return interpose_exclusively(serve, request) ? request->error : GOTCHA_INTERNAL;
}

static struct binding *find_binding(const struct tool *tool, const struct gotcha_binding_t *wanted)
{
    struct binding *binding = tool->bindings;
    while (binding && (binding->wrapper != wanted->wrapper_pointer ||
                       strcmp(binding->name, wanted->name) != 0))
        binding = binding->next;
    return binding;
}

static struct binding *obtain_binding(struct tool *tool, const struct gotcha_binding_t *wanted)
{
    struct binding *binding = find_binding(tool, wanted);
    if (binding)
        return binding;
    binding = binding_new(wanted->name, wanted->wrapper_pointer, tool->priority);
    if (binding) {
        binding->next = tool->bindings;
        tool->bindings = binding;
    }
    return binding;
}

static void wrap(struct request *request, struct tool *tool)
{
    struct filter *filter = filter_capture();
    for (int i = 0; i < request->count; i++) {
        const struct gotcha_binding_t *wanted = &request->bindings[i];
        struct binding *binding = filter ? obtain_binding(tool, wanted) : NULL;
        if (!binding || !binding_grant(binding, filter)) {
            request->error = GOTCHA_INTERNAL;
            return;
        }
        /* On a second wrap, other threads may be reading the handle. */
        if (wanted->function_handle && *wanted->function_handle != binding)
            *wanted->function_handle = binding;
        if (strcmp(wanted->name, "main") != 0 && !objects_default_function(wanted->name))
            request->error = GOTCHA_FUNCTION_NOT_FOUND;
    }
}

static void unwrap(struct request *request, struct tool *tool)
{
    if (!tool->bindings && request->count) {
        request->error = GOTCHA_INVALID_TOOL;
        return;
    }
    for (int i = 0; i < request->count; i++) {
        struct binding *binding = find_binding(tool, &request->bindings[i]);
        if (binding && binding->grants)
            binding_revoke(binding);
        else
            request->error = GOTCHA_FUNCTION_NOT_FOUND;
    }
}

static bool are_valid(const struct gotcha_binding_t *bindings, int count)
{
    for (int i = 0; i < count; i++)
        if (!bindings || !bindings[i].name || !bindings[i].wrapper_pointer)
            return false;
    return count >= 0;
}

enum gotcha_error_t gotcha_wrap(struct gotcha_binding_t *bindings, int count, const char *tool)
{
    if (!are_valid(bindings, count))
        return GOTCHA_INTERNAL;
    for (int i = 0; i < count; i++)
        loader_pin(bindings[i].wrapper_pointer);
    return submit(&(struct request){wrap, tool, .bindings = bindings, .count = count});
}

enum gotcha_error_t gotcha_unwrap(struct gotcha_binding_t *bindings, int count, const char *tool)
{
    if (!are_valid(bindings, count))
        return GOTCHA_INTERNAL;
    return submit(&(struct request){unwrap, tool, .bindings = bindings, .count = count});
}

static void set_priority(struct request *request, struct tool *tool)
{
    tool->priority = request->priority;
    for (struct binding *binding = tool->bindings; binding; binding = binding->next) {
        binding->layer.priority = tool->priority;
        interpose_reconsider(&binding->layer);
    }
}

enum gotcha_error_t gotcha_set_priority(const char *tool, int priority)
{
    return submit(&(struct request){set_priority, tool, .priority = priority});
}

static void get_priority(struct request *request, struct tool *tool)
{
    request->priority = tool->priority;
}

enum gotcha_error_t gotcha_get_priority(const char *tool, int *priority)
{
    struct request request = {.serve = get_priority, .tool = tool};
    enum gotcha_error_t error = priority ? submit(&request) : GOTCHA_INTERNAL;
    if (error == GOTCHA_SUCCESS)
        *priority = request.priority;
    return error;
}

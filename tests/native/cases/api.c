/* The GOTCHA interface. */
#include "case.h"

#include <pthread.h>

_Static_assert(GOTCHA_SUCCESS == 0 && GOTCHA_FUNCTION_NOT_FOUND == 1 && GOTCHA_INTERNAL == 2 &&
                   GOTCHA_INVALID_TOOL == 3,
               "binary interface");
_Static_assert(sizeof(gotcha_binding_t) == 24 && offsetof(gotcha_binding_t, wrapper_pointer) == 8 &&
                   offsetof(gotcha_binding_t, function_handle) == 16,
               "binary interface");
_Static_assert(GOTCHA_VERSION == 100008 && GOTCHA_GET_VERSION(2, 3, 4) == 200304, "version");

DIGIT_WRAPPER(one, 1);
DIGIT_WRAPPER(two, 2);
DIGIT_WRAPPER(three, 3);

static gotcha_wrappee_handle_t value_handle;

static int value_wrapper(void)
{
    return ((int (*)(void))gotcha_get_wrappee(value_handle))() + 50;
}

static void wrap(gotcha_binding_t *binding, const char *tool)
{
    EQUAL(gotcha_wrap(binding, 1, tool), GOTCHA_SUCCESS);
}

CASE(calls_from_every_object_are_wrapped)
{
    EQUAL(first_caller(4), 5);
    wrap(&one_binding, "one");
    EQUAL(subject_add(2, 3), 51);
    EQUAL(first_caller(4), 51);
    EQUAL(second_caller(4), 51);
    EQUAL(call(load("./libplugin_1.so", 0), "plugin_add", 4), 51);
    EQUAL(dlsym(RTLD_DEFAULT, "subject_add"), one_wrapper);
}

CASE(a_missing_function_is_wrapped_once_it_is_loaded)
{
    gotcha_binding_t bindings[] = {{"plugin_value", value_wrapper, &value_handle}, one_binding};
    EQUAL(gotcha_wrap(bindings, 2, "tool"), GOTCHA_FUNCTION_NOT_FOUND);
    memset(bindings, 0, sizeof bindings);
    EQUAL(subject_add(2, 3), 51);
    EQUAL(gotcha_get_wrappee(value_handle), NULL);
    EQUAL(dlsym(RTLD_DEFAULT, "plugin_value"), NULL);

    void *plugin = load("./libplugin_1.so", 0);
    EQUAL(call(plugin, "plugin_run", 0), 51);
    EQUAL(dlsym(plugin, "plugin_value"), value_wrapper);
    dlclose(plugin);
    EQUAL(gotcha_get_wrappee(value_handle), NULL);
    EQUAL(call(load("./libplugin_2.so", 0), "plugin_run", 0), 52);
}

CASE(each_private_copy_of_a_function_is_its_callers_wrappee)
{
    void *first = load("./libplugin_1.so", 0);
    wrap(&(gotcha_binding_t){"plugin_value", value_wrapper, &value_handle}, "tool");
    void *second = load("./libplugin_2.so", 0);
    EQUAL(call(first, "plugin_run", 0), 51);
    EQUAL(call(second, "plugin_run", 0), 52);
    EQUAL(call(second, "plugin_value", 0), 52);
    dlclose(first);
    EQUAL(call(second, "plugin_run", 0), 52);
}

CASE(each_caller_reaches_its_own_version)
{
    wrap(&(gotcha_binding_t){"versioned", value_wrapper, &value_handle}, "tool");
    EQUAL(versioned(), 52);
    EQUAL(call_old_version(), 51);
    EQUAL(call_without_version(), 51);
    EQUAL(((int (*)(void))gotcha_get_wrappee(value_handle))(), 2);
}

CASE(data_is_not_a_function)
{
    gotcha_binding_t binding = {"subject_data", value_wrapper, &value_handle};
    EQUAL(gotcha_wrap(&binding, 1, "tool"), GOTCHA_FUNCTION_NOT_FOUND);
    EQUAL(*(int *)dlsym(RTLD_DEFAULT, "subject_data"), 17);
}

static int indirect_wrapper(int value)
{
    return ((int (*)(int))gotcha_get_wrappee(value_handle))(value) + 1;
}

CASE(the_wrappee_of_an_ifunc_is_its_implementation)
{
    wrap(&(gotcha_binding_t){"subject_indirect", indirect_wrapper, &value_handle}, "tool");
    EQUAL(subject_indirect(5), 16);
}

CASE(the_first_of_equal_tools_stays_outermost)
{
    wrap(&one_binding, "one");
    wrap(&two_binding, "two");
    wrap(&three_binding, NULL);
    EQUAL(subject_add(2, 3), 5321);
}

CASE(higher_priority_is_outermost)
{
    int priority = 0;
    EQUAL(gotcha_get_priority("one", &priority), GOTCHA_SUCCESS);
    EQUAL(priority, -1);
    EQUAL(gotcha_set_priority("two", 7), GOTCHA_SUCCESS);
    EQUAL(gotcha_set_priority("three", 3), GOTCHA_SUCCESS);
    EQUAL(gotcha_get_priority("two", &priority), GOTCHA_SUCCESS);
    EQUAL(priority, 7);
    wrap(&one_binding, "one");
    wrap(&two_binding, "two");
    wrap(&three_binding, "three");
    EQUAL(subject_add(2, 3), 5132);
    EQUAL(gotcha_get_wrappee(two_handle), three_wrapper);
    gotcha_set_priority("one", 9);
    EQUAL(subject_add(2, 3), 5321);
}

CASE(wrapping_twice_wraps_once)
{
    wrap(&one_binding, "one");
    wrap(&one_binding, "one");
    EQUAL(subject_add(2, 3), 51);
}

CASE(unwrapping_takes_out_one_wrapper)
{
    void *original = dlsym(RTLD_DEFAULT, "subject_add");
    wrap(&one_binding, "one");
    wrap(&two_binding, "two");
    wrap(&three_binding, "three");
    EQUAL(gotcha_unwrap(&two_binding, 1, "two"), GOTCHA_SUCCESS);
    EQUAL(subject_add(2, 3), 531);
    EQUAL(gotcha_unwrap(&two_binding, 1, "two"), GOTCHA_FUNCTION_NOT_FOUND);
    EQUAL(gotcha_unwrap(&one_binding, 1, "stranger"), GOTCHA_INVALID_TOOL);
    gotcha_unwrap(&one_binding, 1, "one");
    gotcha_unwrap(&three_binding, 1, "three");
    EQUAL(first_caller(4), 5);
    EQUAL(dlsym(RTLD_DEFAULT, "subject_add"), original);
    EQUAL(gotcha_get_wrappee(one_handle), original);
    wrap(&two_binding, "two");
    EQUAL(first_caller(4), 52);
}

CASE(bad_arguments_change_nothing)
{
    gotcha_binding_t bindings[] = {one_binding, {NULL, two_wrapper, &two_handle}};
    EQUAL(gotcha_wrap(bindings, 2, "tool"), GOTCHA_INTERNAL);
    EQUAL(gotcha_wrap(bindings, -1, "tool"), GOTCHA_INTERNAL);
    EQUAL(gotcha_wrap(NULL, 1, "tool"), GOTCHA_INTERNAL);
    EQUAL(gotcha_wrap(NULL, 0, "tool"), GOTCHA_SUCCESS);
    EQUAL(gotcha_get_priority("tool", NULL), GOTCHA_INTERNAL);
    EQUAL(gotcha_get_wrappee(NULL), NULL);
    EQUAL(subject_add(2, 3), 5);
}

CASE(a_wrap_keeps_the_filter_that_it_was_made_under)
{
    gotcha_filter_libraries_by_name("libfirst");
    wrap(&two_binding, "two");
    gotcha_restore_library_filter_func();
    EQUAL(first_caller(4), 52);
    EQUAL(second_caller(4), 5);
    gotcha_set_priority("one", 1);
    wrap(&one_binding, "one");
    EQUAL(first_caller(4), 521);
    EQUAL(second_caller(4), 51);
    EQUAL(call(load("./libplugin_1.so", 0), "plugin_add", 4), 51);
}

CASE(the_last_library_can_be_chosen)
{
    void *earlier = load("./libplugin_1.so", 0), *last = load("./libplugin_2.so", 0);
    gotcha_only_filter_last();
    wrap(&one_binding, "one");
    EQUAL(call(last, "plugin_add", 3), 51);
    EQUAL(call(earlier, "plugin_add", 4), 5);
    EQUAL(subject_add(2, 3), 5);
}

static const char *wanted_library;

static int is_wanted(struct link_map *map)
{
    return strstr(map->l_name, wanted_library) != NULL;
}

CASE(a_function_can_choose_libraries)
{
    gotcha_set_library_filter_func(is_wanted);
    wanted_library = "libsecond";
    wrap(&one_binding, "one");
    wanted_library = "libfirst";
    wrap(&two_binding, "two");
    EQUAL(first_caller(4), 52);
    EQUAL(second_caller(4), 51);
    EQUAL(subject_add(2, 3), 5);
    wrap(&one_binding, "one");
    EQUAL(first_caller(4), 521);
    EQUAL(second_caller(4), 51);
}

CASE(a_tool_that_is_closed_keeps_working)
{
    dlclose(load("./libtool.so", 0));
    EQUAL(subject_add(2, 3), 1005);
}

static gotcha_wrappee_handle_t malloc_handle;
static volatile int allocations;

static void *malloc_wrapper(size_t size)
{
    allocations++;
    return ((void *(*)(size_t))gotcha_get_wrappee(malloc_handle))(size);
}

CASE(malloc_can_be_wrapped)
{
    wrap(&(gotcha_binding_t){"malloc", malloc_wrapper, &malloc_handle}, "tool");
    EQUAL(call(load("./libplugin_1.so", 0), "plugin_run", 0), 1);
    int before = allocations;
    void *volatile memory = malloc(5);
    free(memory);
    EQUAL(allocations, before + 1);
}

static gotcha_wrappee_handle_t dlopen_handle;

static void *dlopen_wrapper(const char *path, int flags)
{
    (void)path;
    return ((void *(*)(const char *, int))gotcha_get_wrappee(dlopen_handle))("./libplugin_2.so",
                                                                             flags);
}

CASE(dlopen_can_be_wrapped)
{
    wrap(&(gotcha_binding_t){"dlopen", dlopen_wrapper, &dlopen_handle}, "tool");
    wrap(&one_binding, "one");
    EQUAL(call(load("anything", 0), "plugin_add", 3), 51);
}

enum { ROUNDS = 150 };
static _Atomic int changers = 4;

static void *toggle_wrapper(void *binding)
{
    for (int i = 0; i < ROUNDS; i++) {
        wrap(binding, "toggler");
        EQUAL(gotcha_unwrap(binding, 1, "toggler"), GOTCHA_SUCCESS);
        EQUAL(mpitrace_hook_remove(count_calls("subject_a*")), 0);
    }
    changers--;
    return NULL;
}

static void *reload(void *path)
{
    for (int i = 0; i < ROUNDS; i++) {
        void *library = load(path, 0);
        EQUAL(call(library, "plugin_add", 4) % 10, 1);
        EQUAL(dlclose(library), 0);
    }
    changers--;
    return NULL;
}

CASE(threads_wrap_load_and_call_at_once)
{
    gotcha_set_priority("one", 5);
    wrap(&one_binding, "one");
    pthread_t threads[4];
    pthread_create(&threads[0], NULL, toggle_wrapper, &two_binding);
    pthread_create(&threads[1], NULL, toggle_wrapper, &three_binding);
    pthread_create(&threads[2], NULL, reload, "./libplugin_1.so");
    pthread_create(&threads[3], NULL, reload, "./libplugin_2.so");
    while (changers) {
        int result = first_caller(4);
        CHECK(result == 51 || result == 521 || result == 531 || result == 5231 || result == 5321);
    }
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    EQUAL(first_caller(4), 51);
    EQUAL(counts.left, counts.entered);
}

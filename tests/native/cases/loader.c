/* The dynamic loader behaves as it does with no hooks. */
#include "case.h"

CASE(dlopen_keeps_the_callers_search_path)
{
    count_calls("plugin_value");
    EQUAL(dlopen("libprivate.so", RTLD_LAZY), NULL);
    void *library = opener_open("libprivate.so");
    CHECK(library);
    EQUAL(call(library, "plugin_run", 0), 3);
    EQUAL(counts.left, 1);
}

CASE(dlopen_keeps_the_callers_origin)
{
    count_calls("plugin_value");
    void *opener = load("./private/libinner_opener.so", 0);
    void *(*open)(const char *) = dlsym(opener, "opener_open");
    EQUAL(dlopen("$ORIGIN/libprivate.so", RTLD_LAZY), NULL);
    CHECK(open("$ORIGIN/libprivate.so"));
}

CASE(failures_leave_their_dlerror_and_successes_none)
{
    count_calls("subject_*");
    count_calls("absent");
    EQUAL(dlerror(), NULL);
    EQUAL(dlsym(RTLD_DEFAULT, "subject_absent"), NULL);
    CHECK(strstr(dlerror(), "undefined symbol: subject_absent"));
    EQUAL(dlsym(RTLD_NEXT, "absent"), NULL);
    CHECK(strstr(dlerror(), "undefined symbol: absent"));
    EQUAL(dlopen("libabsent.so", RTLD_LAZY), NULL);
    CHECK(strstr(dlerror(), "libabsent.so"));
    void *plugin = load("./libplugin_1.so", 0);
    EQUAL(dlerror(), NULL);
    CHECK(dlsym(plugin, "subject_add"));
    EQUAL(dlerror(), NULL);
    EQUAL(dlclose(plugin), 0);
    EQUAL(dlerror(), NULL);
}

CASE(dlsym_searches_from_its_caller)
{
    count_calls("plugin_value");
    CHECK(dlsym(RTLD_NEXT, "opener_find"));
    EQUAL(opener_find(RTLD_NEXT, "opener_find"), NULL);
    void *(*find)(const char *) = dlsym(load("./libplugin_2.so", 0), "plugin_find");
    EQUAL(dlsym(RTLD_DEFAULT, "plugin_value"), NULL);
    EQUAL(((int (*)(void))find("plugin_value"))(), 2);
    EQUAL(counts.left, 1);
}

CASE(dlsym_leaves_data_alone)
{
    count_calls("subject_*");
    EQUAL(dlsym(RTLD_DEFAULT, "subject_data"), &subject_data);
    EQUAL(dlsym(RTLD_DEFAULT, "subject_thread_data"), &subject_thread_data);
    EQUAL(subject_data + subject_thread_data, 36);
}

CASE(a_library_is_unloaded_and_hooked_again)
{
    count_calls("plugin_value");
    for (int round = 1; round <= 6; round++) {
        const char *path = round % 3 ? "./libplugin_1.so" : "./libplugin_2.so";
        void *plugin = load(path, round % 2 ? RTLD_GLOBAL : RTLD_LOCAL);
        EQUAL(call(plugin, "plugin_run", 0), round % 3 ? 1 : 2);
        EQUAL(counts.left, round);
        EQUAL(dlclose(plugin), 0);
        EQUAL(dlopen(path, RTLD_LAZY | RTLD_NOLOAD), NULL);
    }
}

CASE(a_library_is_hooked_again_after_an_unseen_dlclose)
{
    /* The innermost wrappee is the loader's own function. */
    gotcha_wrappee_handle_t handle;
    gotcha_filter_libraries_by_name("no library");
    gotcha_set_priority("inside", INT32_MIN);
    gotcha_wrap(&(gotcha_binding_t){"dlclose", abort, &handle}, 1, "inside");
    int (*unseen_dlclose)(void *) = gotcha_get_wrappee(handle);
    count_calls("plugin_value");
    for (int round = 1; round <= 4; round++) {
        void *plugin = load(round % 2 ? "./libplugin_1.so" : "./libplugin_2.so", 0);
        EQUAL(call(plugin, "plugin_run", 0), round % 2 ? 1 : 2);
        EQUAL(counts.left, round);
        EQUAL(unseen_dlclose(plugin), 0);
    }
}

CASE(calls_from_constructors_are_seen)
{
    count_calls("subject_negate");
    EQUAL(*(int *)dlsym(load("./libplugin_2.so", 0), "plugin_constructed"), -2);
    EQUAL(counts.left, 1);
}

CASE(a_global_definition_comes_before_a_local_one)
{
    count_calls("plugin_value");
    load("./libplugin_1.so", RTLD_GLOBAL);
    EQUAL(call(load("./libplugin_2.so", RTLD_LOCAL), "plugin_run", 0), 1);
    EQUAL(counts.left, 1);
}

CASE(deep_binding_is_kept)
{
    count_calls("plugin_value");
    load("./libplugin_1.so", RTLD_GLOBAL);
    EQUAL(call(load("./libplugin_2.so", RTLD_DEEPBIND), "plugin_run", 0), 2);
    EQUAL(counts.left, 1);
}

CASE(a_library_with_no_start_up_code_is_hooked)
{
    count_calls("plugin_value");
    EQUAL(call(load("./libbare.so", 0), "plugin_run", 0), 4);
    EQUAL(counts.left, 1);
}

CASE(each_version_is_reached_and_counted)
{
    count_calls("versioned");
    EQUAL(versioned(), 2);
    EQUAL(call_old_version(), 1);
    EQUAL(call_without_version(), 1);
    EQUAL(((int (*)(void))dlvsym(RTLD_DEFAULT, "versioned", "VERSION_1"))(), 1);
    EQUAL(call(RTLD_DEFAULT, "versioned", 0), 2);
    EQUAL(counts.left, 5);
}

CASE(ifuncs_are_hooked)
{
    count_calls("subject_indirect");
    EQUAL(subject_indirect(5), 15);
    EQUAL(call(RTLD_DEFAULT, "subject_indirect", 7), 21);
    EQUAL(counts.left, 2);
    count_calls("strlen");
    const char *volatile text = "seven..";
    EQUAL(strlen(text), 7);
    EQUAL(counts.left, 3);
}

/* Other tools that redirect the same function. */
#include "case.h"

#include <sys/mman.h>
#include <unistd.h>

DIGIT_WRAPPER(one, 1);

static void *(*other_get_wrappee)(gotcha_wrappee_handle_t);
static gotcha_wrappee_handle_t other_handle;

static int other_wrapper(int a, int b)
{
    return ((int (*)(int, int))other_get_wrappee(other_handle))(a, b) * 10 + 2;
}

static void wrap_with_another_gotcha(void)
{
    void *other = load("./other/libgotcha.so.2", RTLD_LOCAL);
    __typeof__(gotcha_wrap) *other_wrap = dlsym(other, "gotcha_wrap");
    other_get_wrappee = dlsym(other, "gotcha_get_wrappee");
    CHECK(other_wrap != gotcha_wrap);
    EQUAL(other_wrap(&(gotcha_binding_t){"subject_add", other_wrapper, &other_handle}, 1, "other"),
          GOTCHA_SUCCESS);
}

static void expect_each_tool_once(void)
{
    void *plugin = load("./libplugin_1.so", 0);
    load("./libplugin_2.so", 0);
    int (*found)(int, int) = dlsym(RTLD_DEFAULT, "subject_add");
    int results[] = {subject_add(2, 3), first_caller(4), second_caller(4), found(2, 3),
                     call(plugin, "plugin_add", 4)};
    for (int i = 0; i < 5; i++)
        CHECK(results[i] == 512 || results[i] == 521);
    EQUAL(counts.left, 5);
}

CASE(another_gotcha_wraps_first)
{
    wrap_with_another_gotcha();
    gotcha_wrap(&one_binding, 1, "one");
    count_calls("subject_add");
    expect_each_tool_once();
}

CASE(another_gotcha_wraps_last)
{
    gotcha_wrap(&one_binding, 1, "one");
    count_calls("subject_add");
    wrap_with_another_gotcha();
    expect_each_tool_once();
}

CASE(another_gotcha_wraps_in_between)
{
    gotcha_wrap(&one_binding, 1, "one");
    wrap_with_another_gotcha();
    count_calls("subject_add");
    expect_each_tool_once();
}

int (*const protected_pointer)(int, int) = subject_add;

CASE(a_page_that_a_tool_left_writable_stays_so)
{
    void *volatile *volatile slot = (void **)&protected_pointer;
    EQUAL(mprotect((void *)((uintptr_t)slot & -getpagesize()), 1, PROT_READ | PROT_WRITE), 0);
    gotcha_wrap(&one_binding, 1, "one");
    EQUAL(*slot, one_wrapper);
    *slot = NULL;
}

CASE(with_a_preloaded_interposer_both_see_each_call)
{
    count_calls("subject_add");
    count_calls("versioned");
    EQUAL(first_caller(4), 105);
    EQUAL(versioned(), 102);
    EQUAL(call_old_version(), 102);
    EQUAL(counts.left, 3);
}

/* A program of CASEs runs the one that its argument names, and prints "passed". */
#include <dlfcn.h>
#include <errno.h>
#include <gotcha/gotcha.h>
#include <mpitrace/hook.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "subject.h"

#define EQUAL(actual, expected) expect_equal((long)(actual), (long)(expected), #actual, __LINE__)
#define CHECK(condition) EQUAL(!!(condition), 1)

#define CASE(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void offer_##name(int argc, char **argv)                   \
    {                                                                                              \
        if (argc > 1 && strcmp(argv[1], #name) == 0)                                               \
            chosen_case = name;                                                                    \
    }                                                                                              \
    static void name(void)

/* Defines NAME_binding, whose wrapper for subject_add appends a decimal digit to the result. */
#define DIGIT_WRAPPER(name, digit)                                                                 \
    static gotcha_wrappee_handle_t name##_handle;                                                  \
    static int name##_wrapper(int a, int b)                                                        \
    {                                                                                              \
        return ((int (*)(int, int))gotcha_get_wrappee(name##_handle))(a, b) * 10 + (digit);        \
    }                                                                                              \
    static struct gotcha_binding_t name##_binding = {"subject_add", (void *)name##_wrapper,        \
                                                     &name##_handle}

static void (*chosen_case)(void);

static inline void expect_equal(long actual, long expected, const char *text, int line)
{
    if (actual == expected)
        return;
    fprintf(stderr, "line %d: %s is %ld, not %ld\n", line, text, actual, expected);
    _Exit(1);
}

static struct {
    int entered, left;
} counts;

static inline void count_entry(struct mpitrace_hook_call *call)
{
    __atomic_add_fetch(&counts.entered, 1, __ATOMIC_RELAXED);
    call->value = (uintptr_t)call->name;
    errno = EDOM;
}

static inline void count_exit(struct mpitrace_hook_call *call)
{
    __atomic_add_fetch(&counts.left, call->value == (uintptr_t)call->name, __ATOMIC_RELAXED);
    errno = EDOM;
}

static inline struct mpitrace_hook_config counting(const char *pattern)
{
    struct mpitrace_hook_config config = {sizeof config, pattern, count_entry, count_exit};
    return config;
}

static inline struct mpitrace_hook *add_hook(struct mpitrace_hook_config config)
{
    struct mpitrace_hook *hook;
    EQUAL(mpitrace_hook_add(&config, &hook), 0);
    return hook;
}

static inline struct mpitrace_hook *count_calls(const char *pattern)
{
    return add_hook(counting(pattern));
}

/* Cases run in the folder of the libraries. */
static inline void *load(const char *path, int flags)
{
    void *library = dlopen(path, RTLD_LAZY | flags);
    CHECK(library);
    return library;
}

static inline int call(void *library, const char *name, int argument)
{
    void *function = dlsym(library, name);
    CHECK(function);
    return ((int (*)(int))function)(argument);
}

int main(void)
{
    CHECK(chosen_case);
    chosen_case();
    puts("passed");
    return 0;
}

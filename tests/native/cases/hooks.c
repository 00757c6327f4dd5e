/* The interface of argument-free wrappers. */
#include "case.h"

#include <setjmp.h>
#include <sys/wait.h>
#include <unistd.h>

static struct mpitrace_hook_call seen;

static void remember(struct mpitrace_hook_call *call)
{
    EQUAL(call->value, 0);
    call->value = 0xfedcba9876543210;
}

static void recall(struct mpitrace_hook_call *call)
{
    seen = *call;
}

CASE(callbacks_learn_about_the_call)
{
    void *target = dlsym(RTLD_DEFAULT, "subject_add");
    char pattern[] = "subject_add";
    add_hook((struct mpitrace_hook_config){sizeof(struct mpitrace_hook_config), pattern, remember,
                                           recall, &seen});
    pattern[0] = 0;
    EQUAL(first_caller(4), 5);
    CHECK(strcmp(seen.name, "subject_add") == 0);
    EQUAL(seen.target, target);
    EQUAL(seen.data, &seen);
    EQUAL(seen.value, 0xfedcba9876543210);
    Dl_info caller;
    CHECK(dladdr(seen.caller, &caller) && strcmp(caller.dli_sname, "first_caller") == 0);
}

CASE(a_pattern_chooses_functions)
{
    count_calls("s?bject_[an]*");
    EQUAL(subject_add(subject_negate(2), subject_indirect(3)), 7);
    EQUAL(counts.left, 2);
}

CASE(either_callback_may_be_absent)
{
    struct mpitrace_hook_config before = counting("subject_add"),
                                after = counting("subject_negate");
    before.post_call = after.pre_call = NULL;
    after.post_call = recall;
    add_hook(before);
    add_hook(after);
    EQUAL(subject_negate(subject_add(2, 3)), -5);
    EQUAL(counts.entered, 1);
    CHECK(strcmp(seen.name, "subject_negate") == 0);
}

static char order[16];
static gotcha_wrappee_handle_t handle;

static void note(struct mpitrace_hook_call *call)
{
    strcat(order, call->data);
}

static int noting_wrapper(int a, int b)
{
    strcat(order, "w");
    return ((int (*)(int, int))gotcha_get_wrappee(handle))(a, b);
}

CASE(hooks_and_wrappers_stack_by_priority)
{
    size_t size = sizeof(struct mpitrace_hook_config);
    add_hook((struct mpitrace_hook_config){size, "subject_*", note, note, "i", -5});
    gotcha_wrap(&(gotcha_binding_t){"subject_add", noting_wrapper, &handle}, 1, "tool");
    struct mpitrace_hook *outer =
        add_hook((struct mpitrace_hook_config){size, "subject_add", note, note, "o"});
    EQUAL(subject_add(2, 3), 5);
    mpitrace_hook_remove(outer);
    EQUAL(subject_add(2, 3), 5);
    CHECK(strcmp(order, "owiio"
                        "wii") == 0);
}

static struct mpitrace_hook *doomed;

static int remove_doomed(int value)
{
    return value + mpitrace_hook_remove(doomed);
}

CASE(a_call_under_way_outlives_its_hook)
{
    void *original = dlsym(RTLD_DEFAULT, "subject_call");
    doomed = count_calls("subject_*");
    int (*copied)(int) = dlsym(RTLD_DEFAULT, "subject_negate");
    EQUAL(subject_call(remove_doomed, 4), 5);
    EQUAL(copied(3) + subject_add(1, 1), -1);
    EQUAL(counts.entered, 1);
    EQUAL(counts.left, 1);
    EQUAL(dlsym(RTLD_DEFAULT, "subject_call"), original);
    EQUAL(mpitrace_hook_remove(doomed), EINVAL);
    EQUAL(mpitrace_hook_remove(NULL), EINVAL);
}

CASE(hooking_again_and_again_uses_no_more_stubs)
{
    struct mpitrace_hook *hook = count_calls("subject_add");
    void *stub = dlsym(RTLD_DEFAULT, "subject_add");
    for (int i = 1; i <= 7; i++) {
        mpitrace_hook_remove(hook);
        hook = count_calls("subject_add");
        EQUAL(dlsym(RTLD_DEFAULT, "subject_add"), stub);
        EQUAL(subject_add(2, 3), 5);
        EQUAL(counts.left, i);
    }
}

CASE(running_out_of_stubs_is_an_error_that_hooks_nothing)
{
    struct mpitrace_hook_config config = counting("many_*");
    void *many = load("./libmany.so", 0);
    EQUAL(mpitrace_hook_add(&config, NULL), ENOMEM);
    EQUAL(call(many, "many_1", 0), 7);
    EQUAL(counts.entered, 0);
}

CASE(the_configuration_is_checked)
{
    struct {
        struct mpitrace_hook_config known;
        long future;
    } config = {counting("subject_add"), 1};
    struct mpitrace_hook_config bad[] = {config.known, config.known, config.known, config.known};
    bad[0].size = 0;
    bad[1].pattern = NULL;
    bad[2].pre_call = bad[2].post_call = NULL;
    bad[3].stack_words = MPITRACE_HOOK_MAX_STACK_WORDS + 1;
    for (int i = 0; i < 4; i++)
        EQUAL(mpitrace_hook_add(&bad[i], NULL), EINVAL);
    EQUAL(mpitrace_hook_add(NULL, NULL), EINVAL);
    config.known.size = sizeof config;
    EQUAL(mpitrace_hook_add(&config.known, NULL), ENOTSUP);
    config.future = 0;
    EQUAL(mpitrace_hook_add(&config.known, NULL), 0);
    EQUAL(subject_add(2, 3), 5);
    EQUAL(counts.left, 1);
}

static void call_the_hooked_function(struct mpitrace_hook_call *call)
{
    (void)call;
    counts.entered += subject_add(0, 1);
}

CASE(calls_from_a_callback_are_not_hooked)
{
    struct mpitrace_hook_config config = counting("subject_add");
    config.pre_call = config.post_call = call_the_hooked_function;
    add_hook(config);
    EQUAL(subject_add(2, 3), 5);
    EQUAL(counts.entered, 2);
}

CASE(every_function_can_be_hooked_at_once)
{
    count_calls("*");
    static jmp_buf place;
    if (!setjmp(place))
        longjmp(place, 1);
    int status;
    pid_t child = vfork();
    if (child == 0)
        _exit(3);
    EQUAL(waitpid(child, &status, 0), child);
    EQUAL(WEXITSTATUS(status), 3);
    EQUAL(opener_find(RTLD_NEXT, "opener_find"), NULL);
    EQUAL(call(opener_open("libprivate.so"), "plugin_run", 0), 3);
    char text[32];
    snprintf(text, sizeof text, "%.2Lf %s", strtold("2.5", NULL), "x");
    CHECK(strcmp(text, "2.50 x") == 0);
    CHECK(counts.left >= 10);
}

CASE(arguments_results_and_errno_are_bit_identical)
{
    double plain = subject_thirteen((void *)1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, (void *)-1);
    double sum = subject_sum(11, .1, .2, .3, .4, .5, .6, .7, .8, .9, 1e-300, 1e9);
    count_calls("subject_*");
    CHECK(plain == subject_thirteen((void *)1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, (void *)-1));
    CHECK(sum == subject_sum(11, .1, .2, .3, .4, .5, .6, .7, .8, .9, 1e-300, 1e9));
    errno = EPIPE;
    EQUAL(subject_swap_errno(ENOENT), EPIPE);
    EQUAL(errno, ENOENT);
    EQUAL(counts.left, 3);
}

static int pass_38_arguments(void)
{
    return subject_counts_up(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20,
                             21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37,
                             38);
}

CASE(the_default_forwards_38_arguments)
{
    count_calls("subject_counts_up");
    CHECK(pass_38_arguments());
    EQUAL(counts.left, 1);
}

CASE(without_a_post_call_every_argument_arrives)
{
    struct mpitrace_hook_config config = counting("subject_counts_up");
    config.stack_words = 1;
    struct mpitrace_hook *too_few = add_hook(config);
    CHECK(!pass_38_arguments());
    mpitrace_hook_remove(too_few);
    config.post_call = NULL;
    add_hook(config);
    CHECK(pass_38_arguments());
}

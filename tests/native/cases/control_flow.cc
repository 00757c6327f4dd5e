// Unusual ways to leave a hooked call, and unusual stacks.
#include "case.h"

#include <csetjmp>
#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

static void expect_later_calls_to_be_hooked()
{
    int before = counts.left;
    for (int i = 0; i < 101; i++)
        EQUAL(subject_add(i, 1), i + 1);
    EQUAL(counts.left, before + 101);
}

CASE(an_exception_passes_through)
{
    count_calls("subject_*");
    count_calls("__cxa_throw");
    int caught = 0;
    try {
        subject_call([](int value) -> int { throw value; }, 7);
    } catch (int value) {
        caught = value;
    }
    EQUAL(caught, 7);
    EQUAL(counts.entered, 2);
    EQUAL(counts.left, 0);
    expect_later_calls_to_be_hooked();
}

CASE(longjmp_passes_through)
{
    static jmp_buf place;
    count_calls("subject_*");
    if (!setjmp(place))
        subject_call([](int) -> int { longjmp(place, 1); }, 0);
    EQUAL(counts.entered, 1);
    EQUAL(counts.left, 0);
    expect_later_calls_to_be_hooked();
}

static bool destroyed;

static void *wait_in_a_hooked_call(void *)
{
    struct Guard {
        ~Guard()
        {
            destroyed = true;
        }
    } guard;
    subject_call([](int) { return pause(); }, 0);
    return nullptr;
}

CASE(cancellation_unwinds_through)
{
    count_calls("subject_call");
    pthread_t thread;
    void *result;
    pthread_create(&thread, nullptr, wait_in_a_hooked_call, nullptr);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    CHECK(result == PTHREAD_CANCELED && destroyed);
    EQUAL(counts.entered, 1);
}

enum { STACK_SIZE = 1 << 17 };
static ucontext_t home, fibers[2];

// The stack ends at a page that cannot be read.
static void prepare(ucontext_t *fiber, void (*body)(), size_t slack = 0)
{
    auto stack =
        (char *)mmap(nullptr, 2 * STACK_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EQUAL(mprotect(stack, STACK_SIZE, PROT_READ | PROT_WRITE), 0);
    getcontext(fiber);
    fiber->uc_stack = {stack, 0, STACK_SIZE - slack};
    fiber->uc_link = &home;
    makecontext(fiber, body, 0);
}

static int yield(int fiber)
{
    swapcontext(&fibers[fiber], &home);
    return 10 * fiber;
}

static int values_at_exit;

CASE(fibers_leave_calls_in_another_order_than_they_entered)
{
    mpitrace_hook_config config = counting("subject_call");
    config.pre_call = [](mpitrace_hook_call *call) { call->value = ++counts.entered; };
    config.post_call = [](mpitrace_hook_call *call) {
        values_at_exit = values_at_exit * 10 + call->value;
    };
    add_hook(config);
    prepare(&fibers[0], [] { EQUAL(subject_call(yield, 0), 1); });
    prepare(&fibers[1], [] { EQUAL(subject_call(yield, 1), 11); });
    for (int turn = 0; turn < 4; turn++)
        swapcontext(&home, &fibers[turn % 2]);
    EQUAL(values_at_exit, 12);
}

static void call_with_stack_arguments()
{
    errno = EPIPE;
    CHECK(subject_thirteen((void *)1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 3, (void *)-1) > 3);
    EQUAL(errno, EPIPE);
}

CASE(arguments_are_copied_near_the_end_of_a_stack)
{
    mpitrace_hook_config config = counting("subject_thirteen");
    add_hook(config);
    config.stack_words = MPITRACE_HOOK_MAX_STACK_WORDS;
    add_hook(config);
    for (size_t slack = 0; slack < 8192; slack += 16) {
        prepare(&fibers[0], call_with_stack_arguments, slack);
        swapcontext(&home, &fibers[0]);
    }
    call_with_stack_arguments();
    EQUAL(counts.left, 2 * 513);
}

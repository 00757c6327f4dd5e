/* Calls from the very top of a stack, a call that ends on another thread, and a cancelled one. */
#include "stand_in.h"

#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

enum { STACK_BYTES = 1 << 18 };
static ucontext_t fiber, first_thread, second_thread;

static void prepare_fiber(ucontext_t *link)
{
    char *stack = mmap(NULL, STACK_BYTES + 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(stack, STACK_BYTES, PROT_READ | PROT_WRITE) == 0 && getcontext(&fiber) == 0);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    fiber.uc_link = link;
}

static void suspend(void)
{
    swapcontext(&fiber, &first_thread);
}

static void visit_and_suspend(void)
{
    MPI_Visit(suspend);
}

static void *resume(void *unused)
{
    swapcontext(&second_thread, &fiber);
    return NULL;
}

static void cancel_self(void)
{
    pthread_cancel(pthread_self());
    pause();
}

static void *visit_and_cancel(void *unused)
{
    MPI_Visit(cancel_self);
    return NULL;
}

int main(void)
{
    prepare_fiber(&first_thread);
    makecontext(&fiber, (void (*)(void))MPI_Barrier, 1, 0);
    swapcontext(&first_thread, &fiber);

    pthread_t thread;
    void *result;
    prepare_fiber(&second_thread);
    makecontext(&fiber, visit_and_suspend, 0);
    swapcontext(&first_thread, &fiber);
    CHECK(pthread_create(&thread, NULL, resume, NULL) == 0 && pthread_join(thread, NULL) == 0);

    CHECK(pthread_create(&thread, NULL, visit_and_cancel, NULL) == 0);
    CHECK(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
    for (int i = 0; i < 2; i++)
        MPI_Barrier(0);
    return MPI_Finalize();
}

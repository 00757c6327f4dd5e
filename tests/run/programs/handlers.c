/* Uses the signals of a crash in the way that the argument names, and prints all that it sees. */
#include "stand_in.h"

#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define FAULT(address) (*(volatile char *)(address) = 1)

static sigjmp_buf recovery;
static char *pages;
static int faults;
static struct sigaction earlier;

static void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    sigaddset(&action.sa_mask, SIGUSR1);
    sigaction(number, &action, &earlier);
}

static void describe(int number, siginfo_t *signal, void *context)
{
    void *frames[32];
    stack_t stack;
    sigset_t mask;
    sigaltstack(NULL, &stack);
    sigprocmask(SIG_BLOCK, NULL, &mask);
    printf("signal %d code %d address %p, %d frames, stack %d, blocked %d%d%d\n", number,
           signal->si_code,
           (long)signal->si_addr < 4096 && signal->si_code > 0 ? signal->si_addr : NULL,
           backtrace(frames, 32), stack.ss_flags, sigismember(&mask, number),
           sigismember(&mask, SIGUSR1), sigismember(&mask, SIGUSR2));
}

static void jump_back(int number, siginfo_t *signal, void *context)
{
    describe(number, signal, context);
    siglongjmp(recovery, 1);
}

static void raise_again(int number, siginfo_t *info, void *context)
{
    describe(number, info, context);
    signal(number, SIG_DFL);
    raise(number);
}

static void unprotect(int number, siginfo_t *signal, void *context)
{
    __atomic_fetch_add(&faults, 1, __ATOMIC_RELAXED);
    mprotect((void *)((long)signal->si_addr & -4096), 4096, PROT_READ | PROT_WRITE);
}

static void *touch_pages(void *first)
{
    for (long page = (long)first; page < 4000; page += 4) {
        FAULT(pages + 4096 * page);
        /* As a runtime does that checks its handlers now and then. */
        sigaction(SIGSEGV, NULL, &(struct sigaction){0});
    }
    return NULL;
}

static void give_up(int number, siginfo_t *signal, void *context)
{
    if ((long)signal->si_addr < 4096)
        _exit(1);
    unprotect(number, signal, context);
}

static int descend(volatile int *above)
{
    volatile int here[64] = {*above};
    return descend(here) + here[1];
}

static void checkpoint(int number, siginfo_t *signal, void *context)
{
    volatile char state[4 << 20];
    for (size_t i = sizeof state; i > 0; i -= 4096)
        state[i - 1] = 1;
    puts("saved");
}

static void query(void)
{
    for (int number = 1; number < 32; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        printf("%d:%d/%x ", number, !!action.sa_handler, action.sa_flags);
    }
    stack_t stack;
    sigaltstack(NULL, &stack);
    printf("%p %zu %d, ", stack.ss_sp, stack.ss_size, stack.ss_flags);
    printf("%p ", signal(SIGBUS, SIG_IGN));
    printf("%p\n", signal(SIGBUS, SIG_DFL));
}

/* Set and read past the C library, as Go does. */
static struct raw_action {
    void (*handler)(int, siginfo_t *, void *);
    long rest[3];
} raw_earlier;

static void chain(int number, siginfo_t *signal, void *context)
{
    puts("passing it on");
    raw_earlier.handler(number, signal, context);
}

static void use_signals(const char *how)
{
    if (!strcmp(how, "query")) {
        query();
        handle(SIGSEGV, describe, SA_RESETHAND | SA_NODEFER);
        query();
        raise(SIGSEGV);
        query();
    } else if (!strcmp(how, "recover")) {
        for (volatile int round = 0; round < 11; round++) {
            handle(SIGSEGV, jump_back, 0);
            if (!sigsetjmp(recovery, 1))
                FAULT(8L + round);
        }
    } else if (!strcmp(how, "pages")) {
        pthread_t threads[4];
        pages = mmap(NULL, 4096 * 4000, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        handle(SIGSEGV, unprotect, 0);
        for (long i = 0; i < 4; i++)
            pthread_create(&threads[i], NULL, touch_pages, (void *)i);
        for (int i = 0; i < 4; i++)
            pthread_join(threads[i], NULL);
        printf("%d faults\n", faults);
    } else if (!strcmp(how, "second")) {
        pages = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        handle(SIGSEGV, give_up, 0);
        FAULT(pages);
        FAULT(24);
    } else if (!strcmp(how, "chain")) {
        handle(SIGSEGV, jump_back, 0);
        syscall(SYS_rt_sigaction, SIGSEGV, NULL, &raw_earlier, 8);
        struct raw_action action = raw_earlier;
        action.handler = chain;
        syscall(SYS_rt_sigaction, SIGSEGV, &action, NULL, 8);
        handle(SIGBUS, describe, 0);
        sigaction(SIGSEGV, NULL, &earlier);
        if (!sigsetjmp(recovery, 1))
            FAULT(8);
    } else if (!strcmp(how, "deep")) {
        handle(SIGUSR2, checkpoint, SA_ONSTACK);
        raise(SIGUSR2);
    } else if (!strcmp(how, "children")) {
        int status;
        signal(SIGFPE, SIG_IGN);
        if (!fork())
            query(), FAULT(8);
        wait(&status);
        if (!vfork())
            signal(SIGSEGV, SIG_IGN), _exit(9);
        printf("%d %d\n", WTERMSIG(status), system("kill -FPE $$; exit 2"));
        wait(&status);
        query();
    } else if (!strcmp(how, "own_stack")) {
        sigaltstack(&(stack_t){.ss_sp = malloc(65536), .ss_size = 65536}, NULL);
        handle(SIGSEGV, jump_back, SA_ONSTACK);
        if (!sigsetjmp(recovery, 1))
            descend(&faults);
    } else if (!strncmp(how, "overflow", 8)) {
        handle(SIGSEGV, jump_back, how[8] ? SA_ONSTACK : 0);
        descend(&faults);
    } else if (!strcmp(how, "abort")) {
        handle(SIGABRT, describe, 0);
        abort();
    } else {
        if (strcmp(how, "default") != 0)
            handle(SIGSEGV, how[0] == 'r' ? raise_again : describe,
                   how[0] == 'r' ? 0 : SA_RESETHAND);
        FAULT(24);
    }
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IONBF, 0);
    MPI_Init(&argc, &argv);
    use_signals(argv[1]);
    MPI_Finalize();
    return argc > 2;
}

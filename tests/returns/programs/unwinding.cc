// Leaves MPI calls in every way but by returning. Stripped, it shows no sign of any of them.
#define OMPI_SKIP_MPICXX 1
#define MPICH_SKIP_MPICXX 1
#include "handshake.h"
#include <atomic>
#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>

static void (*action)();
static MPI_Op acting;
static int failures;

static void act(void *, void *, int *, MPI_Datatype *)
{
    action();
}

static void reduce()
{
    int in = 0, inout = 0;
    MPI_Reduce_local(&in, &inout, 1, MPI_INT, acting);
}

template <typename Call> static void expect_exceptions(int count, Call call)
{
    for (int i = 0; i < count; i++) {
        try {
            call();
            failures++;
        } catch (int) {
        }
    }
}

static void throw_from_an_operator()
{
    action = [] { throw 1; };
    expect_exceptions(13, reduce);
}

static void throw_from_a_signal_handler()
{
    struct sigaction handling = {};
    handling.sa_handler = [](int) { throw 1; };
    handling.sa_flags = SA_NODEFER;
    sigaction(SIGUSR1, &handling, nullptr);
    // Through a pointer, since the header promises that `raise` never throws.
    static int (*volatile send_signal)(int) = raise;
    action = [] { send_signal(SIGUSR1); };
    expect_exceptions(7, reduce);
}

static void throw_from_a_library_loaded_now(const char *path)
{
    reinterpret_cast<void (*)()>(dlsym(dlopen(path, RTLD_NOW), "throw_on_errors"))();
    expect_exceptions(11, [] { MPI_Send(nullptr, 0, MPI_INT, 9999, 0, MPI_COMM_WORLD); });
}

static std::atomic<bool> is_inside, is_unwound;

static void cancel_a_thread()
{
    action = [] {
        is_inside = true;
        pause();
    };
    auto work = [](void *) -> void * {
        struct Guard {
            ~Guard()
            {
                is_unwound = true;
            }
        } guard;
        reduce();
        return nullptr;
    };
    pthread_t thread;
    pthread_create(&thread, nullptr, work, nullptr);
    while (!is_inside)
        usleep(1000);
    pthread_cancel(thread);
    pthread_join(thread, nullptr);
    failures += !is_unwound;
}

// Continues on the stack in `*other`, and leaves this one there.
extern "C" void swap_stacks(void **other);
asm(R"(.text
swap_stacks:
    .irp r, rbx, rbp, r12, r13, r14, r15
    push %\r
    .endr
    xchg %rsp, (%rdi)
    .irp r, r15, r14, r13, r12, rbp, rbx
    pop %\r
    .endr
    ret)");

static void switch_stacks()
{
    alignas(16) static void *stack[1 << 15];
    static void *other = &stack[(1 << 15) - 8];
    void (*fiber)() = [] {
        for (;;)
            reduce();
    };
    stack[(1 << 15) - 2] = reinterpret_cast<void *>(fiber);
    action = [] { swap_stacks(&other); };
    for (int i = 0; i < 5; i++)
        reduce();
}

int main(int argc, char **argv)
{
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
    MPI_Op_create(act, 1, &acting);
    pause_at("ready");
    throw_from_an_operator();
    throw_from_a_signal_handler();
    throw_from_a_library_loaded_now(argv[1]);
    cancel_a_thread();
    switch_stacks();
    for (int i = 0; i < 31; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return failures;
}
